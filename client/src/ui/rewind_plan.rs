//! Shows the plan and the outcome of a rewind.

use ckpt_api::text::escape;
use ckpt_api::{RestoreReply, RewindReply};

use super::plan::{Planned, item_limit};
use super::restore_plan::show_changes;
use super::{BOLD, DIM, Out, PLAIN, first_line, short};

fn files(rewind: &RewindReply) -> Option<RestoreReply> {
    let (plan, safety) = (rewind.plan.clone()?, rewind.safety.clone());
    let applied = safety.is_some() || (rewind.applied && plan.makes_worktree);
    Some(RestoreReply { applied, plan, safety })
}

impl Planned for RewindReply {
    fn question(&self) -> Option<String> {
        files(self)?.question()
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn is_blocked(&self) -> bool {
        files(self).is_some_and(|files| files.is_blocked())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        let session = escape(format!("{} {}", self.agent, short(&self.session)));
        out.line(format!("Back to just before turn {} of {session}, without:", self.turn));
        for (number, prompt) in (self.turn..).zip(&self.prompts).take(item_limit(in_full)) {
            let prompt = out.fit(&first_line(prompt), 7);
            out.line(format!("  {}  {prompt}", out.paint(DIM, format!("{number:>3}"))));
        }
        match &self.plan {
            Some(plan) => {
                if plan.makes_worktree {
                    out.line(format!("The files from then go into a new worktree: {}", plan.into));
                } else if self.question().is_none() {
                    out.line("No file has a change left to take back.");
                }
                show_changes(out, plan, in_full);
            }
            None => out.line("The files stay as they are."),
        }
        match &self.conversation_problem {
            Some(why) => {
                out.paragraph(PLAIN, &format!("The conversation is not rewound: {}.", escape(why)))
            }
            None if self.forks_conversation => {
                out.line("The conversation is forked from there. The original stays as it is.")
            }
            None => out.line("The conversation stays as it is."),
        }
    }

    fn show_differences(&self, out: &mut Out, approved: &Self) {
        if let Some((files, approved)) = files(self).zip(files(approved)) {
            files.show_differences(out, &approved);
        }
        if let Some(why) =
            self.conversation_problem.as_ref().filter(|_| approved.forks_conversation)
        {
            out.paragraph(PLAIN, &format!("The conversation could not be forked: {}", escape(why)));
        }
    }

    fn show_outcome(&self, out: &mut Out) {
        if let Some(files) = files(self).filter(|files| files.applied) {
            files.show_outcome(out);
        }
        if let Some(resume) = &self.resume {
            out.line("To go on from there, leave the agent and run:");
            out.styled(BOLD, format!("  {}", escape(&resume.command)));
        }
    }
}
