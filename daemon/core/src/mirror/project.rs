//! Describes a repo for the mirror's index.

use ckpt_api::mirror::{Newest, Project, Source, Work};

use crate::error::Result;
use crate::model::{Origin, Record, RepoRow};
use crate::store::{Filter, Store};

/// The search for the last work ends after this many checkpoints.
const MAX_SEARCHED: usize = 500;

pub fn describe(store: &Store, repo: &RepoRow) -> Result<Project> {
    let sources = store.sources(&repo.id)?;
    let restored_at = sources.iter().map(|source| source.restored_at).max().unwrap_or(0);
    let lineage = &repo.identity.lineage;
    let outlines = store.outlines(&repo.id)?;
    let newest = store.newest(Filter::own(&repo.id))?;

    let mut project = Project::default();
    project.id = repo.id.0.clone();
    project.name = repo.root.file_name().unwrap_or_default().to_string_lossy().into();
    project.root = (&repo.root).into();
    for source in sources {
        let crate::store::Source { machine, project: id, changes_ids, restored, .. } = source;
        project.sources.push(Source { machine, project: id, changes_ids, restored });
    }
    project.lineage = lineage.commits.iter().chain(&lineage.origin).cloned().collect();
    project.checkpoints = outlines.partition_point(|it| it.order.source().is_none()) as u64;
    project.newest =
        newest.map(|it| Newest { id: it.id.0, at: it.created_at, git: it.details.head });
    for record in store.timeline(&repo.id, None).take(MAX_SEARCHED) {
        let record = record?;
        // Earlier work was replaced by another machine's, and that restore is no new work. If it
        // were, two machines that follow each other would each always seem to be ahead.
        if record.machine.is_some() || record.order.position <= restored_at {
            break;
        }
        if is_work(&record) {
            project.last_work =
                Some(Work { position: record.order.position, at: record.created_at });
            break;
        }
    }
    Ok(project)
}

fn is_work(record: &Record) -> bool {
    let details = &record.details;
    let has_edits = details.step.files_changed > 0 && !details.step.only_busy_files;
    match details.origin {
        Origin::Recover => false,
        // Such a checkpoint is made only if the files or the staging area have changed.
        Origin::Mirror => !details.step.only_busy_files,
        _ => has_edits || details.git_action.is_some(),
    }
}
