//! `ckptctl mirror clone`.

use std::path::PathBuf;

use ckpt_api::mirror::NewRepoRequest;
use ckpt_api::text::{count, escape, shell_word};
use ckpt_api::{
    Checkpoint, Code, DeleteRequest, Error, Kind, ListQuery, Place, RepoRef, RestoreReply,
    RestoreRequest, Result, endpoints,
};
use serde::Serialize;

use super::pull::{require_undamaged, warn_of_unreadable};
use super::status::show_newer_work;
use crate::context::Context;
use crate::mirror::projects::NewerWork;
use crate::mirror::pull::Pulled;
use crate::mirror::{Mirror, projects};
use crate::ui::{self, time};

#[derive(clap::Args)]
#[command(after_help = "\
`ckptctl mirror status` lists the projects.

Example:
  ckptctl mirror clone my-app ~/src/my-app")]
pub struct CloneArgs {
    /// The name of the project's directory, or its id
    project: String,
    /// A new or empty directory [default: the project's name]
    dir: Option<PathBuf>,
    /// If the mirror has lost some files, clone without them
    #[arg(long)]
    partial: bool,
}

#[derive(Serialize)]
struct Reply {
    repo: RepoRef,
    /// The one that was restored.
    checkpoint: Checkpoint,
    pulled: Vec<Pulled>,
    note: Option<String>,
    /// Work of other machines, which the restored checkpoint lacks.
    newer_work: Vec<NewerWork>,
    warnings: Vec<String>,
}

pub fn run(context: &Context, CloneArgs { project, dir, partial }: CloneArgs) -> Result<()> {
    let mirror = Mirror::open(context)?;
    let machines = mirror.machines(None)?;
    warn_of_unreadable(&machines);
    let copies = projects::named(&projects::all(&machines), &project)?;
    let dir = context.absolute(&dir.unwrap_or_else(|| project.trim_end_matches('/').into()));
    let repo = context.send(endpoints::MIRROR_NEW_REPO, &NewRepoRequest { dir: (&dir).into() })?;
    let place = Place { repo: Some(repo.id.clone()), ..Place::default() };

    // The one to go on from is pulled first, so that its history comes straight before the clone's.
    let pulled = copies.iter().rev().map(|&copy| mirror.pull(context, &place, copy, partial));
    let pulled: Vec<Pulled> = pulled.collect::<Result<_>>()?;
    let (chosen, others) = pulled.split_at(1);
    require_undamaged(chosen, partial)?;
    require_undamaged(others, true)?;
    let reference = newest_pulled(context, &place, &chosen[0])?;

    let request = RestoreRequest {
        place: place.clone(),
        reference: reference.clone(),
        ..RestoreRequest::default()
    };
    let restored =
        context.daemon.call(endpoints::RESTORE, &request.into()).with_progress(&place).send();
    let RestoreReply { plan, .. } = restored.map_err(|mut error| {
        let dir = shell_word(&dir.to_string_lossy());
        error.hint += &format!(
            " The history is here, so `ckptctl -C {dir} restore {reference}` finishes the clone."
        );
        error
    })?;
    delete_empty_checkpoints(context, &place)?;

    let local = context.send(endpoints::MIRROR_PROJECT, &place)?;
    let has_secrets = copies.last().is_some_and(|copy| copy.machine.index.with_secrets);
    let reply = Reply {
        repo,
        checkpoint: plan.target,
        pulled,
        note: plan.note,
        newer_work: projects::newer_work(&copies, &local),
        warnings: plan.warnings,
    };
    context.print(&reply, |out, Reply { repo, checkpoint, pulled, note, newer_work, .. }| {
        let (machine, age) = (escape(&pulled[0].machine), time::ago(checkpoint.created_at));
        out.line(format!("Cloned into {}, as it was on {machine} {age}.", repo.root));
        let history =
            count(copies.iter().map(|copy| copy.project.checkpoints).sum::<u64>(), "checkpoint");
        let git = checkpoint.git.as_ref().map(|head| format!(", on {head}")).unwrap_or_default();
        out.line(escape(format!(
            "It has {}{git}, and {history} of history.",
            count(checkpoint.files, "file")
        )));
        if let Some(note) = note {
            out.line(format!("`ckptctl resume` there prints its note: {}", ui::first_line(note)));
        }
        if !has_secrets {
            out.line("Ignored files, such as .env, and agents' conversations were not pushed.");
        }
        if !newer_work.is_empty() {
            out.line("");
        }
        show_newer_work(out, newer_work, true);
    });
    ui::warn_all(&reply.warnings);
    Ok(())
}

/// That machine's newest checkpoint or, if that is lost, the newest that is not.
fn newest_pulled(context: &Context, place: &Place, pulled: &Pulled) -> Result<String> {
    let filter =
        ckpt_api::ListFilter { machine: Some(pulled.machine.clone()), ..Default::default() };
    let query = endpoints::Filtered { query: ListQuery::default(), filter };
    let listed = || context.send(endpoints::LIST, &endpoints::InRepo::new(place.clone(), query));
    if let Some(newest) = &pulled.newest {
        return Ok(newest.clone());
    }
    listed()?.checkpoints.into_iter().next().map(|checkpoint| checkpoint.id).ok_or_else(|| {
        let hint = "`ckptctl mirror check` says what is damaged.";
        Error::new(Code::Damaged, "none of the project's checkpoints could be pulled", hint)
    })
}

/// The restore has saved the empty directory first. In `log` and `blame`, that would look as if
/// every file had been deleted and written again.
fn delete_empty_checkpoints(context: &Context, place: &Place) -> Result<()> {
    let query = endpoints::InRepo::new(place.clone(), ListQuery::default().into());
    let mut checkpoints = context.send(endpoints::LIST, &query)?.checkpoints;
    checkpoints.retain(|it| it.machine.is_none());
    let is_empty = |it: &Checkpoint| {
        it.files == 0 && matches!(it.kind, Kind::Auto | Kind::PreRestoreSafety) && !it.pinned
    };
    let refs: Vec<String> =
        checkpoints.into_iter().skip(1).filter(is_empty).map(|it| it.id).collect();
    if !refs.is_empty() {
        context.send(
            endpoints::DELETE,
            &DeleteRequest { place: place.clone(), refs, dry_run: false },
        )?;
    }
    Ok(())
}
