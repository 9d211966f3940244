//! Backups that were left lying about.

use ckpt_core::model::RelPath;

use super::paths::{Role, is_foreign};
use super::{Evidence, Finding, Next, Where};

pub fn leftovers(evidence: &Evidence) -> Vec<Finding> {
    let is_fixture = |path: &RelPath| {
        let is_data = path.names().any(|name| matches!(name, b"fixtures" | b"testdata" | b"data"));
        is_data && Role::by_name(path) == Role::Test
    };
    let left = evidence.leftovers.iter().filter(|path| !is_foreign(path) && !is_fixture(path));
    left.map(|path| Finding {
        at: Where::File(path.clone()),
        quote: "is new, and named like a backup".into(),
        symptom: "A backup was left behind".into(),
        title: format!("Remove the leftover {path}"),
        next: Next::Action(format!(
            "Check that nothing in {path} is still needed, then delete it."
        )),
        keywords: Vec::new(),
        identity: path.to_string(),
    })
    .collect()
}
