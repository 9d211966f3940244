//! How the plan of a destructive command is shown, and then its outcome.

use super::Out;

pub const DRY_RUN: &str = "This was a dry run: nothing was changed.";

/// A reply to a request that changes files or deletes history. A dry run's reply is the plan, and
/// a real run's is the outcome.
pub trait Planned: serde::Serialize {
    /// What to ask before going ahead. `None` if nothing would be lost.
    fn question(&self) -> Option<String>;
    /// The plan's id, if it has one. It is sent back so that only the approved plan can run.
    fn id(&self) -> Option<String> {
        None
    }
    /// Whether the plan would be refused, so that there is no point in asking.
    fn is_blocked(&self) -> bool {
        false
    }
    fn show_plan(&self, out: &mut Out, in_full: bool);
    /// Shows how the outcome differs from the plan that was approved.
    fn show_differences(&self, _out: &mut Out, _approved: &Self) {}
    fn show_outcome(&self, out: &mut Out);
}

/// How many items of each list in a plan to print.
pub fn item_limit(in_full: bool) -> usize {
    if in_full { usize::MAX } else { 30 }
}

pub fn show_warnings(out: &mut Out, warnings: &[String]) {
    for warning in warnings {
        out.labelled(super::YELLOW.bold(), "Note:", &ckpt_api::text::escape(warning));
    }
}

/// Shows the warnings of an outcome that its approved plan did not have.
pub fn show_new_warnings(out: &mut Out, warnings: &[String], approved: &[String]) {
    let mut warnings = warnings.to_vec();
    warnings.retain(|warning| !approved.contains(warning));
    show_warnings(out, &warnings);
}
