//! `ckptctl export`.

mod git;
mod scratch;

use ckpt_api::text::{count, escape, shell_word, short_commit};
use ckpt_api::{Checkpoint, Code, Error, ExportRequest, Result, WirePath, endpoints};
use git::Git;
use scratch::Scratch;
use serde::Serialize;

use crate::context::Context;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("as").required(true).args(["git_tag", "git_branch"])))]
#[command(
    after_help = "The index and the work tree are not touched.\n\nExamples:\n  ckptctl export before-rewrite --git-tag\n  ckptctl export latest --git-branch wip && git push origin wip"
)]
pub struct ExportArgs {
    /// The checkpoint
    #[arg(value_name = "REF")]
    reference: String,
    /// Export as the tag checkpoint/NAME [default: the checkpoint's name]
    #[arg(long, value_name = "NAME")]
    git_tag: Option<Option<String>>,
    /// Export as a new branch
    #[arg(long, value_name = "NAME")]
    git_branch: Option<String>,
    /// Move the tag or branch if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Reply {
    checkpoint: Checkpoint,
    /// Such as `refs/tags/checkpoint/parser`.
    #[serde(rename = "ref")]
    reference: String,
    commit: String,
    /// Files that the checkpoint could not hold. The commit has them as its parent does.
    not_held: Vec<WirePath>,
}

pub fn run(context: &Context, args: ExportArgs) -> Result<()> {
    let ExportArgs { reference, git_tag, git_branch, force } = args;
    let scratch = Scratch::new("ckpt-export-")?;
    let files = scratch.path().join("files");
    let index = scratch.path().join("index");
    let request = ExportRequest { place: context.place(), reference, to: (&files).into() };
    let export = context.send_with_progress(endpoints::EXPORT, &request)?;
    scratch.fail_if_interrupted()?;
    let git = Git::at(&export.checkpoint.repo.root.to_path()?);
    let (kind, namespace, name) = match git_branch {
        Some(branch) => ("branch", "heads", branch),
        None => {
            let name = git_tag.flatten().unwrap_or_else(|| as_ref_name(&export.checkpoint));
            ("tag", "tags", format!("checkpoint/{}", name.trim_start_matches("checkpoint/")))
        }
    };
    let reference = format!("refs/{namespace}/{name}");
    if name.starts_with('-') || git.run(&["check-ref-format", &reference]).is_err() {
        let message = format!("git allows no {kind} named `{name}`");
        let hint = "Choose a name of letters, digits and dashes.";
        return Err(Error::new(Code::BadRequest, message, hint));
    }
    let tree = git.write_tree(&export, &files, &index);
    scratch.fail_if_interrupted()?;
    let tree = tree?;
    let is_current = git.run(&["symbolic-ref", "--quiet", "HEAD"]).is_ok_and(|at| at == reference);
    let commit = match git.run(&["rev-parse", "--verify", "--quiet", &reference]) {
        Ok(existing) if git.is_export(&existing, &export, &tree) => existing,
        _ if is_current => {
            let message = format!("{name} is checked out");
            return Err(Error::new(Code::InTheWay, message, "Choose another name."));
        }
        Ok(_) if !force => {
            let message = format!("the {kind} {name} exists already");
            let hint = "Choose another name, or add --force to move it.";
            return Err(Error::new(Code::InTheWay, message, hint));
        }
        existing => {
            let commit = git.commit(&export, &tree)?;
            scratch.fail_if_interrupted()?;
            // `git branch` refuses to move a branch that another worktree has checked out.
            // `update-ref` is given the old value, so that it fails if the ref changed meanwhile.
            if kind == "branch" && existing.is_ok() {
                git.run(&["branch", "--force", &name, &commit])?;
            } else {
                let old = existing.unwrap_or_default();
                git.run(&["update-ref", "-m", "ckpt: export", &reference, &commit, &old])?;
            }
            commit
        }
    };
    let reply =
        Reply { checkpoint: export.checkpoint, reference, commit, not_held: export.not_held };
    context.print(&reply, |out, reply| {
        let id = out.short_id(&reply.checkpoint.id);
        let commit = short_commit(&reply.commit);
        out.line(format!("Exported {id} as the {kind} {}, commit {commit}.", escape(&name)));
        let files = count(reply.not_held.len(), "file");
        let heading =
            format!("The checkpoint could not hold {files}, which the commit leaves unchanged:");
        out.list(&heading, &reply.not_held, 10);
        let name = escape(shell_word(&name));
        out.line(format!("`git push origin {name}` takes it to another machine."));
    });
    Ok(())
}

/// A checkpoint's name, with a dash for whatever git might not allow.
fn as_ref_name(checkpoint: &Checkpoint) -> String {
    let words = checkpoint.name.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let words = words
        .flat_map(|word| word.split(".."))
        .map(|word| word.trim_end_matches(".lock").trim_matches('.'));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if name.is_empty() { checkpoint.id.clone() } else { name }
}
