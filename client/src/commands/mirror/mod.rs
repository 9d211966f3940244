//! `ckptctl mirror`.

mod check;
mod clone;
mod init;
mod pull;
mod push;
pub mod status;

use std::process::ExitCode;

use ckpt_api::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  ckptctl mirror init file:///mnt/backup/ckpt   create a mirror, or join one
  ckptctl mirror push                           send every repo's history
  ckptctl mirror clone my-app ~/my-app          get a project on a new machine
  ckptctl mirror pull                           fetch other machines' work on this repo")]
pub enum MirrorAction {
    /// Create a mirror, or join one that exists
    Init(init::InitArgs),
    /// Send the history of every repo
    Push,
    /// Fetch other machines' history of this repo; no file changes
    Pull(pull::PullArgs),
    /// Rebuild a project: its files, git, history and note
    Clone(clone::CloneArgs),
    /// List the mirror's machines and projects
    Status,
    /// Verify every file of the mirror; exits with 1 if one is damaged
    Check,
    /// Stop using the mirror on this machine; what it holds stays
    Leave,
}

pub fn run(context: &Context, action: MirrorAction) -> Result<ExitCode> {
    match action {
        MirrorAction::Init(args) => init::run(context, args)?,
        MirrorAction::Push => push::run(context)?,
        MirrorAction::Pull(args) => pull::run(context, args)?,
        MirrorAction::Clone(args) => clone::run(context, args)?,
        MirrorAction::Status => status::run(context)?,
        MirrorAction::Check => return check::run(context),
        MirrorAction::Leave => init::leave(context)?,
    }
    Ok(ExitCode::SUCCESS)
}
