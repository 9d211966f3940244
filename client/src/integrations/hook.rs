//! `ckptctl hook`: passes an agent's event on to the daemon.
//!
//! An agent waits for a hook, and acts on its exit status and output. So this always exits with 0
//! within its time limit, and prints nothing except context for the agent: the note at the start of
//! a session, and at a prompt what has been restored since the last one.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ckpt_api::{Code, Dirs, HookEvent, HookRequest, HookRequestV2, Place, Result, endpoints};
use ckpt_client::Client;
use serde_json::Value;

use crate::integrations::agents::{self, Agent, AgentEvent};
use crate::integrations::shells::{self, Shell};

pub(super) const TIMEOUT: Duration = Duration::from_millis(1900);
/// Codex gives a hook only one second at the end of a session.
const SESSION_END_TIMEOUT: Duration = Duration::from_millis(800);
const MAX_PAYLOAD: u64 = 32 << 20;
/// serde refuses JSON that is nested more than 128 deep, which takes more bytes than this. Shorter
/// input that does not parse is not a payload at all.
const MIN_TOO_DEEP_BYTES: usize = 256;

/// Set while an agent that takes empty output for a refusal has been given none.
static OWES_JSON: AtomicBool = AtomicBool::new(false);

/// Returns the arguments after `hook`, if that is the command. They are not parsed with clap,
/// because clap exits with 2 on a usage error, and that status blocks the agent's tool call.
pub fn arguments(all: impl Iterator<Item = OsString>) -> Option<Vec<String>> {
    let mut words = all.skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = words.next() {
        match word.as_str() {
            "hook" => {
                let rest: Vec<String> = words.collect();
                let wants_help = rest.iter().any(|word| word == "--help" || word == "-h");
                return (!wants_help).then_some(rest);
            }
            "-C" | "--repo" => drop(words.next()),
            option if option.starts_with('-') => {}
            _ => break,
        }
    }
    None
}

pub fn run(arguments: &[String]) -> ! {
    std::panic::set_hook(Box::new(|_| exit()));
    if let [name, rest @ ..] = arguments
        && Shell::ALL.iter().any(|shell| shell.name() == name)
    {
        if let Ok(dirs) = Dirs::from_env() {
            record_miss(&dirs, shells::hook::run(&dirs, rest).unwrap_or(Ok(())));
        }
        std::process::exit(0)
    }
    let began = std::time::Instant::now();
    exit_after(TIMEOUT + Duration::from_millis(50));
    if let (Ok(dirs), Some(request)) = (Dirs::from_env(), request(arguments))
        && !is_root_for_another_user(&dirs, &request.base)
    {
        let timeout =
            if request.base.event == HookEvent::SessionEnd { SESSION_END_TIMEOUT } else { TIMEOUT };
        record_miss(&dirs, deliver(&dirs, request, timeout.saturating_sub(began.elapsed())));
    }
    exit()
}

/// Starts a watchdog for anything that can block, such as a stdin that never ends or a frozen
/// file system.
pub(super) fn exit_after(timeout: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(timeout);
        exit()
    });
}

fn exit() -> ! {
    if OWES_JSON.swap(false, SeqCst) {
        crate::ui::Out::stdout().line("{}");
    }
    std::process::exit(0)
}

/// Leaves the cause for `doctor` to find.
fn record_miss(dirs: &Dirs, outcome: Result<()>) {
    if let Err(error) = outcome
        && !is_outside_any_repo(error.code)
    {
        let _ = std::fs::write(dirs.missed_hook(), error.message);
    }
}

fn is_root_for_another_user(dirs: &Dirs, request: &HookRequest) -> bool {
    let dir = request.place.absolute_path().unwrap_or_default();
    ckpt_api::refuse_root_for_another_user(dirs, &[&dir]).is_err()
}

fn is_outside_any_repo(failure: Code) -> bool {
    matches!(failure, Code::NotWatched | Code::RefusedRoot | Code::RootMissing)
}

fn request(arguments: &[String]) -> Option<HookRequestV2> {
    let name = arguments.iter().find(|word| !word.starts_with('-'))?.to_lowercase();
    let (agent, AgentEvent { mut session, cwd, transcript, event }) = match name.as_str() {
        // Stdin must be left for the rest of the pre-push hook.
        "git" => ("git", trigger("pre-deploy", Some("git push".into()))),
        name => read_event(name, arguments)?,
    };
    let dir = match cwd.map(PathBuf::from) {
        Some(dir) if dir.is_absolute() => dir,
        _ => std::env::current_dir().ok()?,
    };
    // Every event except a trigger needs a session.
    if session.is_none() && !matches!(event, HookEvent::Trigger { .. }) {
        session = Some(agent.into());
    }
    let takes_context = |agent: &&Agent| match event {
        HookEvent::Prompt { .. } => agent.prompt_event.is_some(),
        _ => agent.context_reply.is_some(),
    };
    let env = match event {
        HookEvent::BeforeTool { .. } => ckpt_api::shell::runner_variables(),
        _ => Default::default(),
    };
    let base = HookRequest {
        place: Place::at(&dir),
        agent: agent.into(),
        session,
        pid: None,
        likely_pid: agent_process(),
        deadline_ms: None,
        context_bytes: agents::named(agent).filter(takes_context).map(|agent| agent.context_bytes),
        event,
    };
    Some(HookRequestV2 { base, transcript, env })
}

fn trigger(kind: &str, message: Option<String>) -> AgentEvent {
    let event = HookEvent::Trigger { kind: kind.into(), message };
    AgentEvent { session: None, cwd: None, transcript: None, event }
}

/// Reads the payload on stdin. Returns the name of the agent that sent it, and its event.
fn read_event(name: &str, arguments: &[String]) -> Option<(&'static str, AgentEvent)> {
    OWES_JSON.store(agents::named(name).is_some_and(|agent| agent.needs_json_output), SeqCst);
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_PAYLOAD).read_to_end(&mut bytes).ok()?;
    if (bytes.len() as u64) < MAX_PAYLOAD
        && let Some(payload) = parse(&bytes)
    {
        let agent = agents::sender(name, &payload)?;
        OWES_JSON.store(agent.needs_json_output, SeqCst);
        let event_name = arguments.iter().skip_while(|word| *word != "--event").nth(1);
        return Some((agent.name, (agent.parse)(&payload, event_name.map(String::as_str))?));
    }
    // Read the rest, because an agent may treat a closed pipe as a failure.
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    if bytes.len() <= MIN_TOO_DEEP_BYTES {
        return None;
    }
    // The payload is too large or too deep to parse. Its tool may write files, so save anyway.
    let cwd = std::env::var("CLAUDE_PROJECT_DIR").ok();
    Some((agents::named(name)?.name, AgentEvent { cwd, ..trigger("auto", None) }))
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let text = ckpt_api::text::decode(bytes);
    // JavaScript may cut long output in the middle of a surrogate pair, and serde refuses the
    // remaining half. The second attempt turns surrogates into ordinary characters.
    serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&text.replace("\\ud", "\\u0").replace("\\uD", "\\u0")))
        .ok()
}

fn deliver(dirs: &Dirs, mut request: HookRequestV2, timeout: Duration) -> Result<()> {
    let is_session_end = request.base.event == HookEvent::SessionEnd;
    let spooled = is_session_end.then(|| spool(dirs, &request)).flatten();
    request.base.deadline_ms = Some((chrono::Utc::now() + timeout).timestamp_millis());
    let daemon = Client::new(dirs.clone())?;
    let send =
        |request: &HookRequestV2| daemon.call(endpoints::HOOK, request).timeout(timeout).send();
    let mut reply = send(&request);
    // After an upgrade, the daemon that is still running may not know the newer fields.
    let released = HookRequestV2::from(request.base.clone());
    if reply.as_ref().is_err_and(|error| error.code == Code::BadRequest) && released != request {
        reply = send(&released);
    }
    if let Some(context) = reply.as_ref().ok().and_then(|reply| reply.context.clone())
        && let Some(output) = context_output(&request.base, context)
    {
        OWES_JSON.store(false, SeqCst);
        crate::ui::Out::stdout().line(output);
    }
    match (reply, spooled) {
        // The daemon retries from the spool, and logs the error if it keeps failing.
        (Err(error), Some(_)) if !is_outside_any_repo(error.code) => Ok(()),
        (reply, spooled) => {
            let _ = spooled.map(std::fs::remove_file);
            reply.map(drop)
        }
    }
}

fn context_output(request: &HookRequest, context: String) -> Option<Value> {
    let agent = agents::named(&request.agent)?;
    match request.event {
        HookEvent::Prompt { .. } => Some(agents::context_at(agent.prompt_event?, context)),
        _ => Some(agent.context_reply?(context)),
    }
}

/// Writes the request to the spool, where the daemon finds it even if this process is killed.
fn spool(dirs: &Dirs, request: &HookRequestV2) -> Option<PathBuf> {
    ckpt_api::create_private_dir(&dirs.state).ok()?;
    ckpt_api::create_private_dir(&dirs.spool()).ok()?;
    let json = serde_json::to_vec(request).ok()?;
    let file = dirs.spool().join(&blake3::hash(&json).to_hex()[..16]);
    std::fs::write(&file, json).ok().map(|()| file)
}

/// Guesses the agent's process: the nearest ancestor of this one that is not a shell.
fn agent_process() -> Option<u32> {
    let mut pid = std::os::unix::process::parent_id();
    for _ in 0..4 {
        let Ok(stat) = std::fs::read_to_string(format!("/proc/{pid}/stat")) else {
            return std::env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()).or(Some(pid));
        };
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        if !matches!(name, "sh" | "bash" | "dash" | "zsh" | "fish") {
            return Some(pid);
        }
        pid = rest.split_whitespace().nth(1)?.parse().ok()?;
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Replaces one random part of a payload with an unexpected value.
    fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
        let mut inner: Vec<&mut Value> = match value {
            Value::Object(fields) => fields.values_mut().collect(),
            Value::Array(items) => items.iter_mut().collect(),
            _ => Vec::new(),
        };
        if !inner.is_empty() && random.u8(..8) > 0 {
            return mutate(inner.swap_remove(random.usize(..inner.len())), random);
        }
        let odd = [
            json!(null),
            json!(-1),
            json!(1e300),
            json!(u64::MAX),
            json!(""),
            json!("Exit code é"),
            json!("{\"command\":["),
            json!([[]]),
            json!({}),
            json!("文".repeat(random.usize(..30_000))),
        ];
        *value = odd[random.usize(..odd.len())].clone();
    }

    #[test]
    fn no_mutation_of_a_real_payload_makes_a_reader_panic() {
        let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/../daemon/tests/fixtures/payloads");
        let texts = ["claude", "codex", "gemini"]
            .map(|agent| std::fs::read_to_string(format!("{dir}/{agent}.jsonl")).unwrap());
        let lines: Vec<&str> = texts.iter().flat_map(|text| text.lines()).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut understood = 0;
        for _ in 0..if std::env::var_os("CKPT_LONG").is_some() { 100_000 } else { 1000 } {
            let mut payload = parse(lines[random.usize(..lines.len())].as_bytes()).unwrap();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut payload, &mut random));
            for name in ["claude", "codex", "gemini", "cursor", "copilot", "opencode"] {
                let event = [None, Some("postToolUse"), Some("preToolUse")][random.usize(..3)];
                let parsed =
                    agents::sender(name, &payload).and_then(|agent| (agent.parse)(&payload, event));
                understood += usize::from(parsed.is_some());
            }
        }
        assert!(understood > 100);
    }
}
