//! `ckptctl hook`: passes an agent's event on to the daemon.
//!
//! An agent reads a hook's exit status and output as orders, and waits for it. So whatever
//! happens, this exits with 0, in time, and says nothing but the note at a session's start.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use ckpt_api::{Code, Dirs, HookEvent, HookRequest, Place, Result, endpoints};
use ckpt_client::Client;
use serde_json::Value;

use crate::integrations::agents::{self, Heard};

const PATIENCE: Duration = Duration::from_millis(1900);
/// Codex allows a second.
const PATIENCE_AT_THE_END: Duration = Duration::from_millis(800);
const MAX_PAYLOAD: u64 = 32 << 20;
/// JSON is read to a depth of 128. Anything shorter that does not parse is just no payload.
const SHORTEST_TOO_DEEP: usize = 256;

/// The arguments after `hook`, if that is the command. Clap is kept out of
/// it: a slip would exit with 2, which blocks the agent's tool.
pub fn arguments(all: impl Iterator<Item = OsString>) -> Option<Vec<String>> {
    let mut words = all.skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = words.next() {
        match word.as_str() {
            "hook" => {
                return Some(words.collect::<Vec<_>>())
                    .filter(|rest| !rest.iter().any(|word| word == "--help" || word == "-h"));
            }
            "-C" | "--repo" => drop(words.next()),
            option if option.starts_with('-') => {}
            _ => break,
        }
    }
    None
}

pub fn run(arguments: &[String]) -> ! {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    let began = std::time::Instant::now();
    // It covers all that can block, from a stdin that never ends to a frozen file system.
    std::thread::spawn(|| {
        std::thread::sleep(PATIENCE + Duration::from_millis(50));
        std::process::exit(0);
    });
    if let (Ok(dirs), Some(request)) = (Dirs::from_env(), request(arguments))
        && !is_root_for_another_user(&dirs, &request)
    {
        let patience =
            if request.event == HookEvent::SessionEnd { PATIENCE_AT_THE_END } else { PATIENCE };
        if let Err(error) = deliver(&dirs, request, patience.saturating_sub(began.elapsed()))
            && !is_outside_any_repo(error.code)
        {
            let _ = std::fs::write(dirs.missed_hook(), error.message);
        }
    }
    std::process::exit(0)
}

fn is_root_for_another_user(dirs: &Dirs, request: &HookRequest) -> bool {
    let dir = request.place.absolute_path().unwrap_or_default();
    ckpt_api::refuse_root_for_another_user(dirs, &[&dir]).is_err()
}

fn is_outside_any_repo(failure: Code) -> bool {
    matches!(failure, Code::NotWatched | Code::RefusedRoot | Code::RootMissing)
}

fn request(arguments: &[String]) -> Option<HookRequest> {
    let name = arguments.iter().find(|word| !word.starts_with('-'))?.to_lowercase();
    let trigger = |kind: &str, message| Heard {
        session: None,
        cwd: None,
        event: HookEvent::Trigger { kind: kind.into(), message },
    };
    let (agent, heard) = if name == "git" {
        // Stdin belongs to the rest of the pre-push hook.
        ("git", trigger("pre-deploy", Some("git push".into())))
    } else {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_PAYLOAD).read_to_end(&mut bytes).ok()?;
        let payload = if bytes.len() as u64 == MAX_PAYLOAD { None } else { parse(&bytes) };
        if let Some(payload) = payload {
            let (agent, event) = (
                agents::sender(&name, &payload)?,
                arguments.iter().skip_while(|word| *word != "--event").nth(1),
            );
            (agent.name, (agent.read)(&payload, event.map(String::as_str))?)
        } else {
            // Too large or too deep to learn from, but a file may be being written. The agent may mind a closed pipe.
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            let cwd = std::env::var("CLAUDE_PROJECT_DIR").ok();
            (
                agents::named(&name).filter(|_| bytes.len() > SHORTEST_TOO_DEEP)?.name,
                Heard { cwd, ..trigger("auto", None) },
            )
        }
    };
    let dir = heard
        .cwd
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| std::env::current_dir().ok())?;
    Some(HookRequest {
        place: Place::at(&dir),
        agent: agent.into(),
        session: heard
            .session
            .or_else(|| (!matches!(heard.event, HookEvent::Trigger { .. })).then(|| agent.into())),
        pid: None,
        likely_pid: agent_process(),
        deadline_ms: None,
        context_bytes: agents::named(agent).map(|agent| agent.context_bytes),
        event: heard.event,
    })
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let text = ckpt_api::text::decode(bytes);
    // JavaScript cuts long output in the middle of a character, and serde refuses the half that is left.
    serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&text.replace("\\ud", "\\u0").replace("\\uD", "\\u0")))
        .ok()
}

fn deliver(dirs: &Dirs, mut request: HookRequest, patience: Duration) -> Result<()> {
    let spooled = (request.event == HookEvent::SessionEnd).then(|| spool(dirs, &request)).flatten();
    request.deadline_ms = Some((chrono::Utc::now() + patience).timestamp_millis());
    let daemon = Client::new(dirs.clone())?;
    let reply = daemon.call(endpoints::HOOK, &request).timeout(patience).send();
    if let Some((agent, context)) = agents::named(&request.agent)
        .zip(reply.as_ref().ok().and_then(|reply| reply.context.clone()))
    {
        crate::ui::Out::stdout().line((agent.inject)(context));
    }
    match (reply, spooled) {
        // The daemon tries again from the spool, and logs a failure that lasts.
        (Err(error), Some(_)) if !is_outside_any_repo(error.code) => Ok(()),
        (reply, spooled) => {
            let _ = spooled.map(std::fs::remove_file);
            reply.map(drop)
        }
    }
}

/// Leaves the request where the daemon will find it, should this process be killed first.
fn spool(dirs: &Dirs, request: &HookRequest) -> Option<PathBuf> {
    ckpt_api::create_private_dir(&dirs.state)
        .and_then(|()| ckpt_api::create_private_dir(&dirs.spool()))
        .ok()?;
    let json = serde_json::to_vec(request).ok()?;
    let file = dirs.spool().join(&blake3::hash(&json).to_hex()[..16]);
    std::fs::write(&file, json).ok().map(|()| file)
}

/// The nearest process above this one that is no shell.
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

    /// Puts another value somewhere in a payload.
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
        let (lines, mut random) = (
            texts.iter().flat_map(|text| text.lines()).collect::<Vec<_>>(),
            fastrand::Rng::with_seed(1),
        );
        let mut understood = 0;
        for _ in 0..if std::env::var_os("CKPT_LONG").is_some() { 100_000 } else { 1000 } {
            let mut payload = parse(lines[random.usize(..lines.len())].as_bytes()).unwrap();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut payload, &mut random));
            for name in ["claude", "codex", "gemini", "cursor", "copilot", "opencode"] {
                let event = [None, Some("postToolUse"), Some("preToolUse")][random.usize(..3)];
                understood += usize::from(
                    agents::sender(name, &payload)
                        .and_then(|agent| (agent.read)(&payload, event))
                        .is_some(),
                );
            }
        }
        assert!(understood > 100);
    }
}
