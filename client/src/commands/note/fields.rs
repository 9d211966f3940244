//! The flags that each set one field of a note.

use std::collections::BTreeMap;

/// Declares each flag with the name of its field in a note.
macro_rules! fields {
    ($($(#[$doc:meta])* $flag:ident => $name:literal,)*) => {
        #[derive(clap::Args)]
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
    /// What it is about, in a few words [default: taken from the task]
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
    /// A decision, as `X because Y`
    decision => "decision",
    /// A failed approach, as `What was tried - why it did not work`
    failed => "failed",
    /// An action to take after the next step
    then => "then",
    /// An open decision, as `question|options|impact`
    open_decision => "open_decisions",
    /// Context, such as an error message or a constraint
    context => "context",
    /// An identifier, such as an issue, a branch or a host
    id => "ids",
    /// A file that was changed
    changed => "files_changed",
    /// A file whose edit is not on disk yet
    unwritten => "files_not_written",
    /// Something that is still pending
    thread => "open_threads",
    /// A memory update, as `file|type|content`
    memory => "memory_updates",
    /// A to-do
    todo => "todo",
}
