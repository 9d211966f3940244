//! Checkpoints around an agent's tool calls.

use std::path::PathBuf;

use ckpt_api::{
    Evidence, Happening, HookRequest, Kind, Outcome, Result, TestResult, ToolCall, ToolStep,
    real_path,
};

use super::record::Moment;
use super::{Depth, Label, Work};
use crate::model::diff::{Shown, show};
use crate::model::{Record, RelPath};
use crate::shell::{self, Intent, TestCommand};
use crate::{clock, redact};

const MAX_COMMAND: usize = 2000;
const MAX_OUTPUT: usize = 1500;
const MAX_CHANGES: usize = 100;
/// Calls that were denied are never closed, and must not pile up.
const MAX_OPEN: usize = 32;

pub(super) struct OpenCall {
    call: ToolCall,
    /// For the checkpoints of what it changes.
    pub label: Label,
    /// None if the capture ended after the call had begun.
    before: Option<Moment>,
    pub test: Option<TestCommand>,
    overlapped: bool,
}

/// A call without its tool's name, which differs from one dialect to the next.
pub(super) fn essence(call: &ToolCall) -> ToolCall {
    ToolCall { tool: String::new(), dir: None, ..call.clone() }
}

/// Where a call does its work: the file that it edits, or the directory that its `cd`s lead to.
pub fn site_of(request: &HookRequest, call: &ToolCall, intent: &Intent) -> Result<PathBuf> {
    let mut site = request.place.absolute_path()?;
    site.extend(call.dir.iter().chain(&call.file).map(PathBuf::from).chain(intent.dir.clone()));
    Ok(real_path(&site))
}

impl Work<'_> {
    fn intent_of(&self, call: &ToolCall) -> Intent {
        call.command
            .as_deref()
            .map(|line| shell::intent(line, &self.settings.config.triggers))
            .unwrap_or_default()
    }

    fn call_label(&self, session: &str, call: &ToolCall) -> Label {
        let label = self
            .state
            .sessions
            .0
            .get(session)
            .map_or_else(|| Label::new(Kind::Auto, "hook"), |open| open.label(Kind::Auto));
        let command = call.command.as_deref().map(|line| redact::head(line.trim(), MAX_COMMAND));
        Label { description: command.clone().or(label.description.clone()), command, ..label }
    }

    pub(super) fn before_tool(
        &mut self,
        session: &str,
        call: &ToolCall,
        request: &HookRequest,
    ) -> Result<Record> {
        let (intent, label) = (self.intent_of(call), self.call_label(session, call));
        let call = essence(call);
        if let Some(open) = self.state.sessions.0.get_mut(session) {
            open.calls.retain(|open| open.call != call);
        }
        // What has changed up to here is not this call's work, so it gets a checkpoint of its own.
        let moment = self.moment(Label::new(Kind::Auto, "hook"), Depth::Changes)?;
        let in_time = !clock::is_past(request.deadline_ms);
        let mut record = moment.record.clone();
        for (wanted, kind) in
            [(intent.refactors, Kind::PreRefactor), (intent.deploys, Kind::PreDeploy)]
        {
            if wanted && in_time {
                record = self.name_moment(&moment, Label { kind, ..label.clone() })?.record;
            }
        }
        if !in_time {
            self.repo.health.lock().missed_hooks += 1;
        }

        let mut overlapped = false;
        for other in self
            .state
            .sessions
            .0
            .iter_mut()
            .filter(|(id, _)| *id != session)
            .flat_map(|(_, open)| &mut open.calls)
        {
            (overlapped, other.overlapped) = (true, true);
        }
        if let Some(open) = self.state.sessions.0.get_mut(session) {
            open.calls.drain(..open.calls.len().saturating_sub(MAX_OPEN));
            open.calls.push(OpenCall {
                call,
                label,
                before: in_time.then_some(moment),
                test: intent.test.filter(|_| in_time),
                overlapped,
            });
        }
        Ok(record)
    }

    pub(super) fn after_tool(
        &mut self,
        session: &str,
        call: &ToolCall,
        outcome: &Outcome,
        request: &HookRequest,
        is_repeat: bool,
    ) -> Result<Record> {
        let label = self.call_label(session, call);
        let after = self.moment(label.clone(), Depth::Changes)?;
        let wanted = essence(call);
        let calls = self.state.sessions.0.get_mut(session).map(|open| &mut open.calls);
        let is_it = |open: &mut OpenCall| {
            open.call == wanted
                || (wanted.id.is_some() && open.call.id == wanted.id && wanted.command.is_none())
        };
        let open = calls.and_then(|calls| calls.extract_if(.., is_it).next());
        if open.is_none() && is_repeat {
            return Ok(after.record);
        }

        let before = open.as_ref().and_then(|open| open.before.as_ref());
        let changes = before
            .map(|before| self.changes_between(before, &after))
            .transpose()?
            .unwrap_or_default();
        let shown = show(
            &changes,
            &self.state.sight.live.as_ref().map(|live| live.context.clone()).unwrap_or_default(),
        );
        let failed = outcome.failed || outcome.exit_code.is_some_and(|code| code != 0);
        let mut step = ToolStep {
            tool: redact::head(&call.tool, 100),
            command: label.command.clone(),
            file: call.file.as_deref().map(|file| {
                self.repo
                    .inside(file.as_ref())
                    .map_or_else(|_| redact::head(file, 1000), |file| file.to_wire().path)
            }),
            outcome: Outcome {
                exit_code: outcome.exit_code,
                failed,
                output: outcome
                    .output
                    .as_deref()
                    .filter(|_| failed)
                    .map(|text| redact::tail(text, MAX_OUTPUT)),
            },
            test: None,
            before: before.map(|before| before.record.id.0.clone()),
            after: Some(after.record.id.0.clone()),
            files_changed: shown.iter().filter(|shown| shown.change.touches_file()).count() as u64,
            changes: shown.iter().take(MAX_CHANGES).map(Shown::to_wire).collect(),
            overlapped: open.as_ref().is_some_and(|open| open.overlapped),
        };

        let mut record = after.record.clone();
        // Where other commands share the line, a failure may be theirs.
        let test = open
            .as_ref()
            .and_then(|open| open.test)
            .zip(outcome.exit_code)
            .filter(|(test, code)| test.alone || *code == 0);
        if let Some(((test, code), before)) = test.zip(before)
            && RelPath::below(&self.root, &site_of(request, call, &self.intent_of(call))?).is_some()
        {
            let result = TestResult {
                command: label.command.clone(),
                exit_code: Some(code),
                partial: test.partial,
                ..TestResult::new(Evidence::Hook, code == 0)
            };
            // They may also have changed the tree before the tests began.
            let tested = (test.alone || self.state.last_edit == before.last_edit).then_some(before);
            let (result, labelled) = self.conclude_run(
                before,
                &after,
                tested,
                result,
                Label { kind: Kind::TestsPassing, ..label },
            )?;
            (step.test, record) = (Some(result), labelled.unwrap_or(record));
        }
        if let Some(state) = self.state.sessions.0.get_mut(session).map(|open| &mut open.row.state)
        {
            state.steps += 1;
            state.editing_steps += u64::from(step.files_changed > 0);
        }
        self.journal(session, Some(Happening::Step(Box::new(step))))?;
        Ok(record)
    }
}
