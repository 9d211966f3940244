//! `ckptctl hook bash|zsh|fish EVENT PID NUMBER STATUS`: passes a person's command on to the daemon.
//!
//! The command's text comes in environment variables, which other users cannot read with `ps`.
//! Somebody is waiting at the prompt, so the usual path reads no configuration and parses nothing.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ckpt_api::config::{self, Source};
use ckpt_api::shell::{Intent, runner_variables};
use ckpt_api::{Code, CommandEnd, CommandStart, Dirs, Place, Result, endpoints, text};
use ckpt_client::Client;

use crate::context::user_config;
use crate::integrations::hook::{TIMEOUT, exit_after};

/// How long an ordinary command waits for the daemon.
const SHORT_WAIT: Duration = Duration::from_millis(110);
const PING_TIMEOUT: Duration = Duration::from_millis(50);

/// Returns None if the arguments are not those that our scripts pass.
pub fn run(dirs: &Dirs, arguments: &[String]) -> Option<Result<()>> {
    let [event, pid, number, status] = arguments else { return None };
    let (shell_pid, number) = (pid.parse().ok()?, number.parse::<u64>().ok()?);
    let ended = |number| CommandEnd {
        shell_pid,
        number,
        exit_code: status.parse().ok(),
        traced: variable("CKPT_TRACED"),
    };
    if event == "end" {
        exit_after(SHORT_WAIT);
        let daemon = Client::new(dirs.clone()).ok()?;
        // If this is lost, the next command's request says the same.
        let _ = daemon.call(endpoints::COMMAND_END, &ended(number)).send_without_waiting();
        return Some(Ok(()));
    }
    let dir = std::env::current_dir().ok()?;
    ckpt_api::refuse_root_for_another_user(dirs, &[&dir]).ok()?;
    let now = chrono::Utc::now();
    let request = CommandStart {
        place: Place::at(&dir),
        shell_pid,
        number,
        command: variable("CKPT_COMMAND").unwrap_or_default(),
        expanded: variable("CKPT_EXPANDED"),
        is_guess: event == "guess",
        from_editor: false,
        env: runner_variables(),
        entered_ms: Some(now.timestamp_millis()),
        deadline_ms: Some((now + TIMEOUT).timestamp_millis()),
        previous: number.checked_sub(1).map(ended),
    };
    Some(send_start(dirs, request, &dir))
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn send_start(dirs: &Dirs, request: CommandStart, dir: &Path) -> Result<()> {
    let is_starting_daemon = Arc::new(AtomicBool::new(false));
    let watchdog = (dirs.clone(), request.clone(), dir.to_owned(), is_starting_daemon.clone());
    std::thread::spawn(move || {
        let (dirs, request, dir, is_starting_daemon) = watchdog;
        std::thread::sleep(SHORT_WAIT);
        exit_after(TIMEOUT - SHORT_WAIT + PING_TIMEOUT);
        if !is_starting_daemon.load(SeqCst) && !is_worth_waiting_for(&dirs, &request, &dir) {
            std::process::exit(0);
        }
    });
    let daemon = Client::new(dirs.clone())?;
    let call = || daemon.call(endpoints::COMMAND_START, &request).timeout(TIMEOUT);
    match call().only_if_running().send() {
        // An ordinary command must not undo `ckptctl daemon stop`.
        Err(error) if error.code == Code::Unreachable => {
            let intent = intent_of(dirs, &request, dir);
            if intent.is_risky() || intent.test.is_some() {
                is_starting_daemon.store(true, SeqCst);
                call().send()?;
            }
            Ok(())
        }
        // Only a missed `pre-*` checkpoint is worth a report by `doctor`.
        Err(error) if intent_of(dirs, &request, dir).is_risky() => Err(error),
        _ => Ok(()),
    }
}

fn is_worth_waiting_for(dirs: &Dirs, request: &CommandStart, dir: &Path) -> bool {
    if !request.is_guess {
        return intent_of(dirs, request, dir).is_risky();
    }
    // An unknown line may be destructive, so it waits for a daemon that is busy but not frozen.
    Client::new(dirs.clone()).is_ok_and(|daemon| {
        let ping = daemon.call(endpoints::DAEMON_INFO, &()).only_if_running();
        ping.timeout(PING_TIMEOUT).send().is_ok()
    })
}

fn intent_of(dirs: &Dirs, request: &CommandStart, dir: &Path) -> Intent {
    let user = user_config(dirs);
    let roots = text::decode(&config::read_file(&dirs.watched_roots()).unwrap_or_default());
    let root = roots.lines().filter(|root| dir.starts_with(root)).max_by_key(|root| root.len());
    let of_repo = root.and_then(|root| {
        let file = Path::new(root).join(config::REPO_FILE);
        config::parse(&user, &config::read_file(&file).ok()?, &file, Source::Repo).ok()
    });
    let config = of_repo.map_or(user, |parsed| parsed.config);
    let line = request.expanded.as_ref().unwrap_or(&request.command);
    Intent::of(line, &request.env, &config.triggers)
}
