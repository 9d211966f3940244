//! The daemon as a process.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use crate::sandbox::{Sandbox, assert_says, wait_for};

#[test]
fn in_the_foreground_it_logs_checkpoints_notifies_systemd_and_stops_cleanly() {
    let t = Sandbox::new();
    let systemd = UnixDatagram::bind(t.top.join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let wait_for_notification = |wanted: &str| {
        let mut message = [0; 64];
        while !message.starts_with(wanted.as_bytes()) {
            message.fill(0);
            systemd.recv(&mut message).unwrap();
        }
    };
    let mut daemon = t.script("WATCHDOG_PID=$$ exec ckptd --watch .");
    daemon.env("NOTIFY_SOCKET", t.top.join("notify")).env("WATCHDOG_USEC", "200000");
    let mut daemon = daemon.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines().map(Result::unwrap);
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(wait_for_notification);
    assert_says(&log.find(|line| line.contains("checkpoint")).unwrap(), &["auto-", "2 files"]);

    t.sh("echo unsettled >a");
    rustix::process::kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
    wait_for_notification("STOPPING=1");
    assert!(daemon.wait().unwrap().success());
    assert!(!t.ckpt_home.join("ckptd.sock").exists());
    assert_eq!(t.sh("rm -rf ../repo; cd ..; ckptctl -C repo cat latest a"), "unsettled\n");
}

#[test]
fn a_directory_that_cannot_be_watched_ends_it_with_an_error() {
    assert_says(&Sandbox::empty().fails("ckptd --watch nowhere"), &["cannot watch nowhere"]);
}

#[test]
fn clients_that_start_together_share_one_daemon() {
    let t = Sandbox::new();
    assert_eq!(t.attempt("ckptctl daemon status").0, 1);
    let pids = t.sh("for n in 1 2 3 4 5 6; do (save >/dev/null && ckptctl daemon status --json | grep pid) & jobs=\"$jobs $!\"; done
                     for job in $jobs; do wait $job; done");
    assert_eq!(pids.lines().collect::<Vec<_>>(), [pids.lines().next().unwrap(); 6]);
    assert_eq!(t.json("status")["repos"].as_array().unwrap().len(), 1);
    assert_says(&t.fails("ckptd"), &["already running"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_started_daemon_inherits_only_gits_configuration_variables() {
    let t = Sandbox::new();
    // This would never return if the daemon held on to the pipe.
    t.sh("GIT_DIR=/nowhere GIT_CONFIG_GLOBAL=own GIT_CONFIG_SYSTEM= ckptctl daemon start 7>&1");
    let process = std::path::PathBuf::from(format!("/proc/{}", t.pid().as_raw_nonzero()));
    assert_eq!(process.join("cwd").read_link().unwrap().to_str(), Some("/"));
    let environment = std::fs::read_to_string(process.join("environ")).unwrap();
    let mut of_git: Vec<_> = environment.split('\0').filter(|line| line.contains("GIT_")).collect();
    of_git.sort();
    let global = format!("GIT_CONFIG_GLOBAL={}/own", t.repo.display());
    assert_eq!(of_git, [&global, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_SYSTEM="]);
    assert_eq!(rustix::process::getsid(Some(t.pid())).unwrap(), t.pid());
}

#[test]
fn its_files_are_for_the_owner_alone() {
    let t = Sandbox::new();
    t.sh("save");
    let mode = |name: &str| t.ckpt_home.join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!(
        ["", "ckpt.db", "ckpt.db-wal", "ckptd.sock", "ckptd.log"].map(mode),
        [0o700, 0o600, 0o600, 0o600, 0o600]
    );
}

#[test]
fn a_home_too_long_for_a_socket_still_works() {
    let mut t = Sandbox::new();
    t.ckpt_home = t.top.join("long".repeat(30));
    t.sh("save A");
    let socket = t.json("daemon status")["socket"].as_str().unwrap().to_owned();
    assert!(std::os::unix::net::UnixStream::connect(&socket).is_ok());
    t.sh("ckptctl daemon stop");
    assert!(!std::path::Path::new(&socket).exists());
}

#[test]
#[cfg(target_os = "linux")]
fn without_ckpt_home_the_platforms_directories_are_used() {
    let t = Sandbox::new();
    let output = t.sh(
        "unset CKPT_HOME; trap 'ckptctl daemon stop' EXIT; ckptctl daemon start; ckptctl config",
    );
    assert_says(&output, &["home/.local/state/ckpt/ckptd.sock", "home/.config/ckpt/config.toml"]);
}

#[test]
fn a_broken_configuration_is_reported_while_saving_goes_on() {
    let t = Sandbox::new();
    t.configure("capture.exclude = ['b']");
    t.sh("save A");
    t.configure("capture.exclude = [");
    let (status, _, warning) = t.attempt("save B");
    assert_eq!((status, t.paths_of("B").as_str()), (0, "a"), "the last good settings hold");
    assert_says(&warning, &["config.toml, line 2"]);
    assert_eq!(t.attempt("ckptctl config").0, 1);
}

#[test]
fn a_repos_configuration_may_have_a_bom_crlf_and_any_letter_case() {
    let t = Sandbox::watched();
    t.sh(r"printf '\357\273\277[Retention]\r\nMAX_AGE = \0421s\042\r\nmax_auto = 2000\r\n' >.ckpt.toml");
    assert_says(
        &t.sh("ckptctl config 2>&1"),
        &["max_auto = 2000", "max_age = \"7days\"", "line 2: a repo cannot lower"],
    );
}

#[test]
fn the_first_command_after_a_start_sees_what_changed_while_the_daemon_was_stopped() {
    let t = Sandbox::watched();
    for (n, command) in [
        "cat latest a",
        "list --limit 1 | grep ' auto-' >/dev/null && echo 1",
        "log a -p --limit 1 | sed -n 's/^+2/2/p'",
        "restore latest~1 --yes >/dev/null; test $(cat a) = old && echo 3",
        "revert latest --yes >/dev/null; test $(cat a) = old && echo 4",
    ]
    .iter()
    .enumerate()
    {
        t.sh(&format!("echo old >a; save; ckptctl daemon stop; echo {n} >a"));
        assert_eq!(t.sh(&format!("ckptctl {command}")), format!("{n}\n"));
    }
}

#[test]
fn a_service_takes_over_from_a_daemon_that_a_command_has_started() {
    let t = Sandbox::watched();
    let earlier = t.pid();
    t.sh("echo pending >a");
    let mut service = t.command("ckptd");
    service.env("NOTIFY_SOCKET", t.top.join("none")).stdout(Stdio::null()).stderr(Stdio::null());
    let mut service = service.spawn().unwrap();
    let is_serving = || t.attempt("ckptctl daemon status").1.contains(&format!("{}", service.id()));
    wait_for("the service", is_serving);
    assert_ne!(t.pid(), earlier);
    assert_eq!(t.sh("ckptctl cat latest a; ckptctl daemon stop >/dev/null"), "pending\n");
    assert!(service.wait().unwrap().success());
}
