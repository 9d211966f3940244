//! Backups that were left behind.

use ckpt_core::model::RelPath;

use crate::gaps::evidence::Evidence;
use crate::gaps::finding::{Finding, Location, NextStep};
use crate::gaps::paths::{Role, is_vendored_or_built};

pub fn backups(evidence: &Evidence) -> Vec<Finding> {
    let is_fixture = |path: &RelPath| {
        let is_data = path.names().any(|name| matches!(name, b"fixtures" | b"testdata" | b"data"));
        is_data && Role::by_name(path) == Role::Test
    };
    let backups =
        evidence.leftovers.iter().filter(|path| !is_vendored_or_built(path) && !is_fixture(path));
    backups
        .map(|path| Finding {
            at: Location::File(path.clone()),
            quote: "is new, and named like a backup".into(),
            symptom: "A backup was left behind".into(),
            title: format!("Remove the leftover {path}"),
            next: NextStep::Action(format!(
                "Check that nothing in {path} is still needed, then delete it."
            )),
            keywords: Vec::new(),
            identity: path.to_string(),
        })
        .collect()
}
