//! The arguments of `note`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ckpt_api::NoteFormat;
use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum NoteAction {
    /// Write a note for the next session, with a checkpoint of the files
    #[command(
        after_help = "Given nothing, it opens $EDITOR on a draft.\n\nExamples:\n  ckptctl note write\n  ckptctl note write NOTE.md --format dated\n  ckptctl note write --task 'Fix the lock test' --next 'Retry in src/db.rs:40'"
    )]
    Write(Box<NoteWrite>),
    /// Print a note
    Show {
        /// A checkpoint that has one; the current note unless given
        #[arg(value_name = "REF")]
        reference: Option<String>,
        /// state, dated or library
        #[arg(long, value_name = "F", default_value = "state")]
        format: NoteFormat,
    },
    /// List notes, newest first
    List {
        /// Only those of this session
        #[arg(long, value_name = "S")]
        session: Option<String>,
        /// How many [default: 20]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
    },
}

#[derive(Args)]
pub struct NoteWrite {
    /// Markdown in any of the three formats, or JSON; - for stdin
    pub file: Option<PathBuf>,
    /// The file to write: state, dated or library
    #[arg(long, value_name = "F", default_value = "state")]
    pub format: NoteFormat,
    /// Store it although it has no task, or no clear next action
    #[arg(long)]
    pub force: bool,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    #[command(flatten)]
    pub fields: Fields,
}

/// Declares each flag with the name of its field in a note.
macro_rules! fields {
    ($($(#[$doc:meta])* $flag:ident => $name:literal,)*) => {
        #[derive(Args)]
        #[command(next_help_heading = "Fields (repeat one to add to it)")]
        pub struct Fields {
            $($(#[$doc])* #[arg(long, value_name = "TEXT", allow_hyphen_values = true)] $flag: Vec<String>,)*
        }

        impl Fields {
            pub fn is_empty(&self) -> bool {
                true $(&& self.$flag.is_empty())*
            }

            pub fn by_name(self) -> BTreeMap<String, Vec<String>> {
                [$(($name.to_owned(), self.$flag)),*].into_iter().filter(|(_, items)| !items.is_empty()).collect()
            }
        }
    };
}

fields! {
    /// What it is about, in a few words; from the task unless given
    topic => "topic",
    /// Such as implement, debug, design or review
    intent => "intent",
    /// The goal, in one sentence
    task => "task",
    /// Where things stand
    status => "status",
    /// The exact next step: a file and line, or a command
    next => "next",
    /// What is in the way
    blocker => "blocker",
    /// Something finished and checked
    done => "done",
    /// `X because Y`
    decision => "decision",
    /// `What was tried - why it did not work`
    failed => "failed",
    /// A further action
    then => "then",
    /// `question|options|impact`
    open_decision => "open_decisions",
    /// An error message, a constraint
    context => "context",
    /// An issue, a branch, a host
    id => "ids",
    /// A file that was changed
    changed => "files_changed",
    /// A file whose edit is not on disk yet
    unwritten => "files_not_written",
    /// Something that is still pending
    thread => "open_threads",
    /// `file|type|content`
    memory => "memory_updates",
    /// A to-do
    todo => "todo",
}
