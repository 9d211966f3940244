//! A session's tool calls, placed in the history.

use ckpt_api::Happening;
use ckpt_core::model::{RelPath, RepoId};
use ckpt_core::store::Store;

use super::authorship::Call;
use crate::error::Result;

pub struct Calls {
    pub known: Vec<Call>,
    /// What the calls changed whose checkpoints have been pruned.
    pub lost: Vec<RelPath>,
}

pub fn calls(store: &Store, repo: &RepoId, session: &str) -> Result<Calls> {
    let order = store.orders(repo)?;
    let mut calls = Calls { known: Vec::new(), lost: Vec::new() };
    for entry in store.journal(repo, session, u32::MAX)? {
        let Happening::Step(call) = entry.what else { continue };
        let [before, after] =
            [&call.before, &call.after].map(|id| order.get(id.as_deref()?).copied());
        match after.filter(|_| before.is_some() == call.before.is_some()) {
            Some(after) => {
                let file = call.file.filter(|_| call.command.is_none()).map(RelPath::new);
                calls.known.push(Call { before, after, file, overlapped: call.overlapped });
            }
            None => {
                let paths =
                    call.changes.iter().flat_map(|change| change.from.iter().chain([&change.path]));
                calls.lost.extend(paths.map(|path| RelPath::new(&path.path)));
            }
        }
    }
    Ok(calls)
}
