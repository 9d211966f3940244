//! The client by itself, and against fakes of a service manager and of the daemon.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;

struct Home {
    _dir: tempfile::TempDir,
    top: PathBuf,
    bin: PathBuf,
}

impl Home {
    /// The client is copied into a directory of this name, beside fake programs that log their calls.
    fn with_programs_in(name: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let bin = top.join(name);
        let install = r#"mkdir "$1"; cd "$1"; cp "$2" .; for p in ckptd systemctl launchctl; do
                           printf '#!/bin/sh\necho %s "$@" >>"$HOME/calls"\n' $p >$p; chmod +x $p; done"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", install, "sh"]).arg(&bin).arg(env!("CARGO_BIN_EXE_ckptctl"));
        assert!(shell.status().unwrap().success());
        Self { _dir: dir, top, bin }
    }

    /// Returns stdout and stderr.
    fn ckptctl(&self, arguments: &str) -> (String, String) {
        let mut command = Command::new(self.bin.join("ckptctl"));
        command
            .env_clear()
            .env("PATH", &self.bin)
            .env("HOME", &self.top)
            .env("CKPT_MIRROR_PASSPHRASE", "made up")
            .env("CKPT_HOME", self.top.join("my store"));
        let output = command.args(arguments.split(' ')).output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    fn listen_as_the_daemon(&self) -> UnixListener {
        fs::create_dir(self.top.join("my store")).unwrap();
        UnixListener::bind(self.top.join("my store/ckptd.sock")).unwrap()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.top.join(path)).unwrap()
    }
}

#[test]
fn the_unit_names_paths_with_spaces_and_is_enabled() {
    let home = Home::with_programs_in("my 100% bin");
    home.ckptctl("service install --manager systemd");
    let unit = home.read(".config/systemd/user/ckptd.service");
    let top = home.top.display();
    for line in [
        "Type=notify".into(),
        "WatchdogSec=60".into(),
        format!(r#"ExecStart="{top}/my 100%% bin/ckptd""#),
        format!(r#"Environment="CKPT_HOME={top}/my store""#),
    ] {
        assert!(unit.lines().any(|found| found == line), "{line} is not in {unit}");
    }
    assert!(home.read("calls").starts_with(
        "systemctl --user daemon-reload\nsystemctl --user enable --now ckptd.service\n"
    ));

    assert!(home.ckptctl("service uninstall --manager systemd").0.contains("not installed"));
    assert!(home.read("calls").ends_with("disable --now ckptd.service\n"));
}

#[test]
fn the_launch_agent_is_a_plist_that_holds_paths_as_text() {
    let home = Home::with_programs_in("a <b> & c");
    home.ckptctl("service install --manager launchd");
    let agent = plist::Value::from_file(home.top.join("Library/LaunchAgents/dev.ckpt.ckptd.plist"))
        .unwrap()
        .into_dictionary()
        .unwrap();
    assert_eq!(agent["Label"].as_string(), Some("dev.ckpt.ckptd"));
    assert_eq!(
        agent["ProgramArguments"].as_array().unwrap()[0].as_string(),
        home.bin.join("ckptd").to_str()
    );
    assert_eq!(
        agent["EnvironmentVariables"].as_dictionary().unwrap()["CKPT_HOME"].as_string(),
        home.top.join("my store").to_str()
    );
    assert!(home.read("calls").contains("launchctl bootstrap gui/"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs systemd to be the native manager")]
fn a_mirror_gets_a_timer_where_the_service_is_installed_and_loses_it_on_leaving() {
    let home = Home::with_programs_in("bin");
    home.ckptctl("service install");
    let (said, _) = home.ckptctl(&format!("mirror init file://{}/backup", home.top.display()));
    assert!(said.contains("A timer pushes every 15 minutes"), "{said}");
    let command = format!("ExecStart=\"{}/ckptctl\" mirror push", home.bin.display());
    assert!(home.read(".config/systemd/user/ckpt-mirror.service").contains(&command));
    assert!(home.read("calls").ends_with("enable --now ckpt-mirror.timer\n"));

    home.ckptctl("mirror leave");
    assert!(home.read("calls").contains("disable --now ckpt-mirror.timer\n"));
    assert!(!home.top.join(".config/systemd/user/ckpt-mirror.timer").exists());
}

#[test]
fn a_service_that_is_installed_after_the_mirror_pushes_too() {
    let home = Home::with_programs_in("bin");
    home.ckptctl(&format!("mirror init file://{}/backup", home.top.display()));
    home.ckptctl("service install --manager launchd");
    let file = home.top.join("Library/LaunchAgents/dev.ckpt.mirror.plist");
    let agent = plist::Value::from_file(&file).unwrap().into_dictionary().unwrap();
    let program = home.bin.join("ckptctl");
    let arguments = [program.to_str().unwrap(), "mirror", "push"].map(plist::Value::from);
    assert_eq!(agent["ProgramArguments"].as_array().unwrap()[..], arguments);
    assert_eq!(agent["StartInterval"].as_unsigned_integer(), Some(900));

    home.ckptctl("service uninstall --manager launchd");
    assert!(!file.exists());
}

#[test]
fn an_installed_service_is_started_through_its_manager() {
    let home = Home::with_programs_in("bin");
    home.ckptctl("service install");
    fs::write(home.top.join("calls"), "").unwrap();
    let (_, error) = home.ckptctl("status");
    assert!(error.contains("ended as soon as it started"), "{error}");
    let first_call = if cfg!(target_os = "macos") {
        "launchctl kickstart"
    } else {
        "systemctl --user start ckptd.service"
    };
    assert!(home.read("calls").starts_with(first_call));
}

#[test]
fn an_older_daemon_gets_a_warning() {
    let home = Home::with_programs_in("bin");
    let listener = home.listen_as_the_daemon();
    let old_daemon = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        let body = r#"{"checkpoints": [], "next": null}"#;
        write!(
            client,
            "HTTP/1.1 200 OK\r\nckpt-version: 0.0.1\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    });
    let (output, warning) = home.ckptctl("list");
    old_daemon.join().unwrap();
    assert!(output.contains("No checkpoints"));
    assert!(warning.contains("(0.0.1) is older") && warning.contains("daemon restart"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_request_is_sent_again_only_if_a_stopping_daemon_left_it_unread() {
    let home = Home::with_programs_in("bin");
    let listener = home.listen_as_the_daemon();
    let daemon = std::thread::spawn(move || {
        // The first request is left unread, and the second is read but not answered.
        for bytes_to_read in [1, 4096] {
            assert!(listener.accept().unwrap().0.read(&mut vec![0; bytes_to_read]).unwrap() > 0);
        }
        listener
    });
    assert!(home.ckptctl("list").1.contains("lost the daemon"));
    let listener = daemon.join().unwrap();
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn wrong_usage_is_an_error_in_json_too() {
    let (reply, stderr) = Home::with_programs_in("bin").ckptctl("--json list --kind bogus");
    let reply: serde_json::Value = serde_json::from_str(&reply).unwrap();
    assert_eq!(reply["error"]["code"], "bad-request");
    assert!(reply["error"]["message"].as_str().unwrap().contains("bogus"));
    assert!(stderr.contains("bogus"));
}

#[test]
fn help_and_completions_need_no_daemon() {
    let home = Home::with_programs_in("bin");
    assert!(home.ckptctl("--help").0.contains("Everyday commands:\n  watch "));
    assert!(home.ckptctl("completions bash").0.contains("--keep-index"));
    assert!(!home.top.join("calls").exists());
}

#[test]
fn help_fits_one_screen_and_says_how_to_recover() {
    let home = Home::with_programs_in("bin");
    for arguments in ["--help", "-h", "help"] {
        let help = home.ckptctl(arguments).0;
        assert!(help.lines().count() <= 40, "{help}");
        assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
        let losses = ["A file", "A prompt's work", "A commit", "ckptctl help --all"];
        let commands = [
            "rewind",
            "--turn",
            "A..B",
            "'latest^'",
            "search",
            "log --deleted",
            "@yesterday",
            "restore -p",
            "blame",
            "log --follow",
            "--worktree",
            "status --disk",
        ];
        for expected in losses.into_iter().chain(commands) {
            assert!(help.contains(expected), "{expected} is not in {help}");
        }
    }
}

#[test]
fn every_command_is_in_help_all_and_has_its_own_help_and_manual_page() {
    let home = Home::with_programs_in("bin");
    let all = home.ckptctl("help --all").0;
    home.ckptctl(&format!("man {}/man", home.top.display()));
    // The completion script offers each command on a line that ends in `-a "NAME" -d 'SUMMARY'`.
    let script = home.ckptctl("completions fish").0;
    let commands: Vec<&str> = script
        .lines()
        .filter_map(|line| line.split_once("needs_command\" -f -a \"")?.1.split('"').next())
        .filter(|name| !["help", "ls"].contains(name))
        .collect();
    assert!(commands.len() >= 39, "{commands:?}");
    for name in commands {
        assert!(all.contains(&format!("\n  {name} ")), "{name} is not in {all}");
        assert!(home.ckptctl(&format!("help {name}")).0.contains(&format!("ckptctl {name}")));
        assert!(home.top.join(format!("man/ckptctl-{name}.1")).exists(), "{name}");
    }
}
