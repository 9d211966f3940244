//! Warns that a `tests-passing` checkpoint is not known to pass the whole suite.

use ckpt_api::Kind;
use ckpt_core::model::Record;
use ckpt_core::store::{Filter, Store};

use crate::error::Result;

/// How many checkpoints of each green kind are searched for a whole pass.
const MAX_SEARCHED: u32 = 1000;

/// The warning names the last checkpoint at which the whole suite passed, if there is one.
pub fn warning(store: &Store, target: &Record) -> Result<Option<String>> {
    let test = target.details.test.as_ref().filter(|_| target.kind == Kind::TestsPassing);
    let Some(remark) = test.and_then(|test| test.partial_remark()) else { return Ok(None) };
    let mut whole_passes = Vec::new();
    for kind in [Kind::TestsPassing, Kind::Verified] {
        let filter = Filter { kind: Some(kind), ..Filter::repo(&target.repo) };
        let is_whole = |record: &Record| record.details.test.as_ref().is_some_and(|it| !it.partial);
        whole_passes.extend(store.checkpoints(filter, MAX_SEARCHED)?.into_iter().find(is_whole));
    }
    let advice = match whole_passes.iter().max_by_key(|record| record.order) {
        Some(whole) if whole.snapshot.tree == target.snapshot.tree => return Ok(None),
        Some(whole) => {
            let id = whole.short_id();
            format!("The whole suite last passed at {id}: `ckptctl restore {id}`.")
        }
        None => "No pass of the whole suite is recorded.".into(),
    };
    Ok(Some(format!("the tests passed at {} only {remark}. {advice}", target.short_id())))
}
