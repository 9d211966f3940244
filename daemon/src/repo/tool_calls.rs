//! Checkpoints around an agent's tool calls.

use std::path::{Path, PathBuf};

use ckpt_api::{
    Evidence, Happening, HookRequest, Kind, Outcome, Result, TestResult, ToolCall, ToolStep,
};

use super::moment::Moment;
use super::paths::follow_links;
use super::{Depth, Label, Work};
use crate::capture::LiveTrees;
use crate::model::diff::{Change, Shown, diff, show};
use crate::model::{Record, RelPath, Scope};
use crate::shell::{self, TestCommand};
use crate::{clock, redact};

const MAX_COMMAND: usize = 2000;
const MAX_OUTPUT: usize = 1500;
const MAX_CHANGES: usize = 100;
/// Calls that were denied are never closed, and must not pile up.
const MAX_OPEN: usize = 32;
/// A command that began within this time of its hook began on the tree that the hook saw.
const PROMPT_START_MS: i64 = 1000;

pub(super) struct OpenCall {
    call: ToolCall,
    /// For the checkpoints of what it changes.
    pub label: Label,
    /// None if the capture ended after the call had begun.
    pub before: Option<Moment>,
    /// With the directory that they run in.
    pub test: Option<(TestCommand, PathBuf)>,
    overlapped: bool,
}

/// A call without its tool's name, which differs from one dialect to the next.
pub(super) fn essence(call: &ToolCall) -> ToolCall {
    ToolCall { tool: String::new(), dir: None, ..call.clone() }
}

/// Where a call does its work: the file that it edits, or the directory that its `cd`s lead to.
pub fn site_of(request: &HookRequest, call: &ToolCall, dir: Option<&Path>) -> Result<PathBuf> {
    let mut site = request.place.absolute_path()?;
    site.extend(call.dir.iter().chain(&call.file).map(Path::new).chain(dir));
    Ok(follow_links(&site))
}

impl Work<'_> {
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
        let intent = shell::intent_of(call, &self.settings.config.triggers);
        let label = self.call_label(session, call);
        let test = intent
            .test
            .map(|(test, dir)| site_of(request, call, Some(&dir)).map(|site| (test, site)))
            .transpose()?;
        let call = essence(call);
        if let Some(open) = self.state.sessions.0.get_mut(session) {
            open.calls.retain(|open| open.call != call);
        }
        // What has changed up to here is not this call's work, so it gets a checkpoint of its own.
        let is_risky = intent.refactors || intent.deploys;
        let depth = if is_risky { Depth::Changes } else { self.depth_around(&call) };
        let moment = self.moment(Label::new(Kind::Auto, "hook"), depth)?;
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
                test: test.filter(|_| in_time),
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
        let wanted = essence(call);
        let is_it = |open: &OpenCall| {
            open.call == wanted
                || (wanted.id.is_some() && open.call.id == wanted.id && wanted.command.is_none())
        };
        let mut open_calls =
            self.state.sessions.0.get(session).into_iter().flat_map(|open| &open.calls);
        // The label from the call's start has lost any text that was purged meanwhile.
        let label = match open_calls.find(|open| is_it(open)) {
            Some(open) => open.label.clone(),
            None => self.call_label(session, call),
        };
        let last = self.state.sight.recorded.clone().filter(|_| {
            self.state.sessions.0.get(session).is_some_and(|open| open.calls.is_empty())
        });
        let after = self.moment(label.clone(), self.depth_around(call))?;
        let calls = self.state.sessions.0.get_mut(session).map(|open| &mut open.calls);
        let open = calls.and_then(|calls| calls.extract_if(.., |open| is_it(open)).next());
        if open.is_none() && is_repeat {
            return Ok(after.record);
        }

        let before = open.as_ref().and_then(|open| open.before.as_ref());
        let changes = match before {
            Some(before) => self.changes_between(before, &after)?,
            // The hook before it was missed, so the last checkpoint has to do.
            None => {
                let trees = LiveTrees::new(&self.daemon.store, &last);
                let (from, to) = (
                    last.as_ref().and_then(|root| root.entry).map(|root| root.id),
                    after.record.snapshot.tree,
                );
                diff(&trees, from.or(Some(to)), Some(to), &Scope::default())?
            }
        };
        let shown = show(
            &changes,
            &self.state.sight.live.as_ref().map(|live| live.context.clone()).unwrap_or_default(),
        );
        let failed = outcome.failed || outcome.exit_code.is_some_and(|code| code != 0);
        let mut step = ToolStep {
            tool: redact::head(&call.tool, 100),
            command: label.command.clone(),
            file: self.edited_file(request, call, &changes),
            outcome: Outcome {
                exit_code: outcome.exit_code,
                duration_ms: outcome.duration_ms,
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
        if let Some(((test, site), before)) = open.as_ref().and_then(|open| open.test.as_ref()).zip(before)
            // Codex says only afterwards where a command ran.
            && self.captures(site)?
            && call.dir.as_ref().map_or(Ok(true), |_| self.captures(&site_of(request, call, None)?))?
            && let Some((result, labelled)) = self.conclude_test_call(*test, outcome, before, &after, label)?
        {
            (step.test, record) = (Some(result), labelled.unwrap_or(record));
        }
        let state = &mut *self.state;
        if let Some(open) = state.sessions.0.get_mut(session) {
            open.row.state.steps += 1;
            open.row.state.editing_steps += u64::from(step.files_changed > 0);
            open.credit(&changes, &state.sight.policy.markers);
        }
        self.journal(session, Some(Happening::Step(Box::new(step))))?;
        Ok(record)
    }

    /// Busy files are not read around a tool call, unless it edits a file of such a name.
    fn depth_around(&self, call: &ToolCall) -> Depth {
        let Some(name) = call.file.as_deref().and_then(|file| Path::new(file).file_name()) else {
            return Depth::Quick;
        };
        let busy = self.repo.inbox.busy_files();
        if busy.iter().any(|path| path.name() == name.as_encoded_bytes()) {
            Depth::Changes
        } else {
            Depth::Quick
        }
    }

    /// The file that an editing tool has really written, or else the path that it was given.
    fn edited_file(
        &self,
        request: &HookRequest,
        call: &ToolCall,
        changes: &[Change],
    ) -> Option<String> {
        let given = call.file.as_deref()?;
        // A request that names its repo by id has no directory.
        let site = site_of(request, call, None).unwrap_or_else(|_| self.root.join(given));
        match self.repo.written_file(&site, changes) {
            Some(file) => Some(file.to_wire().path),
            None => Some(redact::head(given, 1000)),
        }
    }

    /// Tests that ran in an ignored directory or another worktree say nothing of this tree.
    fn captures(&self, dir: &Path) -> Result<bool> {
        RelPath::below(&self.root, dir)
            .filter(|_| dir.is_dir())
            .map_or(Ok(false), |dir| Ok(self.why(&dir)?.protected))
    }

    fn conclude_test_call(
        &mut self,
        test: TestCommand,
        outcome: &Outcome,
        before: &Moment,
        after: &Moment,
        label: Label,
    ) -> Result<Option<(TestResult, Option<Record>)>> {
        // Where other commands share the line, a failure may be theirs.
        let Some(code) = outcome.exit_code.filter(|&code| test.alone || code == 0) else {
            return Ok(None);
        };
        let result = TestResult {
            command: label.command.clone(),
            exit_code: Some(code),
            partial: test.partial,
            ..TestResult::new(Evidence::Hook, code == 0)
        };
        // They may also have changed the tree before the tests began, as may the user while asked for permission.
        let waited = outcome.duration_ms.is_some_and(|ran| {
            (after.wall_time - before.wall_time).num_milliseconds()
                > i64::from(ran) + PROMPT_START_MS
        });
        let tested =
            ((test.alone && !waited) || after.last_edit == before.last_edit).then_some(before);
        self.conclude_run(
            before,
            after,
            tested,
            result,
            Label { kind: Kind::TestsPassing, ..label },
        )
        .map(Some)
    }
}
