//! `ckptctl recover`.

mod fetch;

use std::cell::Cell;
use std::process::ExitCode;

use ckpt_api::text::{count, escape, short_commit};
use ckpt_api::{Consent, Lost, LostKind, RecoverReply, RecoverRequest, Result, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::checkpoint::title;
use crate::ui::plan::{Planned, item_limit, show_warnings};
use crate::ui::table::{self, Row};
use crate::ui::{CYAN, DIM, Out, PLAIN, YELLOW, time};

#[derive(clap::Args)]
#[command(
    after_help = "It only adds: no branch, tag or file that exists is changed. To move your branch back \
        after a reset or a rebase, use `ckptctl restore 'latest^' --head`.\n\n\
        Examples:\n  ckptctl recover --dry-run\n  ckptctl recover my-branch v1.2\n  ckptctl recover stash\n  ckptctl -C ~/deleted-project recover"
)]
pub struct RecoverArgs {
    /// Only these branches, tags or commit ids; `stash` means every lost stash
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, RecoverArgs { names, confirm }: RecoverArgs) -> Result<ExitCode> {
    let send = |request: &RecoverRequest| context.send_with_progress(endpoints::RECOVER, request);
    let request = |consent| RecoverRequest::new(context.place(), consent, names.clone());
    let is_unfinished = Cell::new(false);
    with_consent(context, confirm, |consent, approved: Option<&RecoverReply>| {
        if consent.dry_run {
            return send(&request(consent));
        }
        let plan = match approved {
            Some(plan) => plan.clone(),
            None => send(&request(Consent { dry_run: true, approved: None }))?,
        };
        let downloads = fetch::download(context, &plan.fetch)?;
        let mut request = request(consent);
        request.fetched = downloads.fetched.clone();
        // With more commits, the plan may turn out to have fewer separate ones.
        request.consent.approved.take_if(|_| !request.fetched.is_empty());
        let mut reply = send(&request).map_err(|error| downloads.explain(error))?;
        is_unfinished
            .set(!reply.left_out.is_empty() || reply.lost.iter().any(|lost| lost.incomplete));
        reply.warnings.extend(downloads.failures.iter().filter(|_| is_unfinished.get()).cloned());
        Ok(reply)
    })?;
    Ok(if is_unfinished.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Planned for RecoverReply {
    fn question(&self) -> Option<String> {
        let choice =
            if self.lost.len() > 1 { " (`ckptctl recover NAME` takes only some.)" } else { "" };
        (!self.lost.is_empty())
            .then(|| format!("Bring it back? Nothing that exists is changed.{choice}"))
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        if self.lost.is_empty() {
            return out.line("Git has lost no branch, tag, stash or commit that a checkpoint saw.");
        }
        let shown = &self.lost[..self.lost.len().min(item_limit(in_full))];
        table::print_fitted(
            out,
            &["LOST", "NAME", "COMMIT", "SEEN", "SUBJECT"],
            shown,
            row,
            |lost, room| {
                (PLAIN, table::cut(&escape(lost.subject.as_deref().unwrap_or_default()), room))
            },
        );
        if shown.len() < self.lost.len() {
            out.styled(
                DIM,
                format!("and {} more; --dry-run lists all", self.lost.len() - shown.len()),
            );
        }
        if let Some(checkpoint) = &self.files {
            out.line(format!("The files come back too, from {}.", title(out, checkpoint)));
        }
        for fetch in self.fetch.iter().filter(|_| !self.applied) {
            let first = fetch.commits.first().map_or("", |commit| short_commit(commit));
            let urls: Vec<String> =
                fetch.remotes.iter().map(|remote| escape(&remote.url)).collect();
            out.line(match urls.is_empty() {
                true => format!("The history from commit {first} back is not saved, and there is no remote to fetch it from."),
                false => format!("The history from commit {first} back is not saved, and has to be fetched from {}.", urls.join(" or ")),
            });
        }
        show_warnings(out, &self.warnings);
    }

    fn show_differences(&self, out: &mut Out, approved: &Self) {
        let mut warnings = self.warnings.clone();
        warnings.retain(|warning| !approved.warnings.contains(warning));
        show_warnings(out, &warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let (failed, done): (Vec<&Lost>, Vec<&Lost>) =
            self.lost.iter().partition(|lost| lost.incomplete);
        let missing: Vec<String> =
            failed.iter().map(|lost| name(lost)).chain(self.left_out.iter().map(escape)).collect();
        out.list(
            "Not recovered, because a part of their history is missing:",
            &missing,
            item_limit(false),
        );
        match done[..] {
            [] => {}
            [only] if only.kind == LostKind::Commit => {
                out.line(format!("Recovered it as the branch {}.", name(only)))
            }
            [only] if self.files.is_some() => {
                out.line(format!("Recovered the files and {}.", name(only)))
            }
            [only] => out.line(format!("Recovered {}.", name(only))),
            _ => out.line(format!("Recovered {}.", summary(&done))),
        }
        if done.iter().any(|lost| lost.kind == LostKind::Repository) {
            out.line("Git's hooks and other settings are not saved; `ckptctl setup git` adds ours again.");
        }
        if !missing.is_empty() {
            out.line("Once git can fetch that history, run `ckptctl recover` again.");
        }
    }
}

fn kind_name(kind: LostKind) -> &'static str {
    match kind {
        LostKind::Branch => "branch",
        LostKind::Tag => "tag",
        LostKind::Stash => "stash",
        LostKind::Commit => "commit",
        LostKind::Repository => "repository",
        LostKind::Other => "other",
    }
}

fn name(lost: &Lost) -> String {
    let name = escape(&lost.name);
    if lost.repo.path == "." || lost.kind == LostKind::Repository {
        name
    } else {
        format!("{name} in {}", lost.repo)
    }
}

fn row(lost: &Lost) -> Row {
    vec![
        (PLAIN, kind_name(lost.kind).into()),
        (CYAN, name(lost)),
        (YELLOW, escape(short_commit(&lost.commit))),
        (PLAIN, time::ago(lost.last_seen)),
    ]
}

/// Such as `2 branches, 1 stash`.
fn summary(lost: &[&Lost]) -> String {
    let kinds = [
        (LostKind::Repository, "repositories"),
        (LostKind::Branch, "branches"),
        (LostKind::Tag, "tags"),
        (LostKind::Stash, "stashes"),
        (LostKind::Commit, "commits"),
    ];
    let counted = kinds.into_iter().filter_map(|(kind, plural)| {
        match lost.iter().filter(|lost| lost.kind == kind).count() {
            0 => None,
            1 => Some(count(1_u8, kind_name(kind))),
            n => Some(format!("{n} {plural}")),
        }
    });
    counted.collect::<Vec<_>>().join(", ")
}
