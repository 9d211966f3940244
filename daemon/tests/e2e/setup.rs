//! `setup` and `doctor`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, describe, strings};

const ALL_BUT_GIT: &str = "claude codex gemini cursor copilot opencode nvim vim bash zsh fish";

#[test]
fn every_target_is_installed_once_and_removed_cleanly() {
    for scope in ["", "--project"] {
        let t = Sandbox::new();
        let files = || {
            let all = describe(&t.top.join("home")).into_iter().chain(describe(&t.repo));
            all.filter(|(_, description)| description.contains(' ')).collect::<Vec<_>>()
        };
        let (before, setup) = (files(), format!("setup {ALL_BUT_GIT} git {scope}"));
        t.fails(&format!("ckptctl {setup}"));
        assert_says(
            &t.sh(&format!("ckptctl {setup} --dry-run")),
            &["Claude Code: create", "hook claude"],
        );
        assert_eq!(files(), before);

        assert_eq!(t.json(&format!("{setup} --yes"))["applied"], true);
        assert_eq!(t.has(".claude/settings.local.json"), !scope.is_empty());
        assert_eq!(t.json(&format!("{setup} --yes"))["applied"], false);
        let doctor = t.json("doctor");
        let messages = strings(&doctor["checks"], "message");
        assert_eq!(messages.iter().filter(|message| *message == "set up").count(), 12);
        t.sh(&format!("ckptctl {setup} --remove --yes"));
        assert_eq!(files(), before);
    }
}

#[test]
fn other_settings_and_hooks_stay_byte_for_byte() {
    let theirs = "{\n    \"model\": \"é\",\n    \"hooks\": {\n        \"Stop\": [\n            {\"hooks\": [{\"command\": \"say done\"}]}\n        ]\n    }\n}\n";
    let windows = format!("\u{feff}{}", theirs.replace('\n', "\r\n"));
    let saved = [
        ("claude", theirs.into()),
        ("claude", windows.clone().into_bytes()),
        ("claude", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gemini", theirs.replace("\",\n", "\", // mine\n").into_bytes()),
    ];
    for (agent, bytes) in saved {
        let t = Sandbox::new();
        let file = t.top.join("dotfiles.json");
        std::fs::write(&file, &bytes).unwrap();
        t.sh(&format!("mkdir ~/.{agent}; chmod 600 ../dotfiles.json; ln -s ../../dotfiles.json ~/.{agent}/settings.json; ckptctl setup {agent} -y"));
        assert_says(
            &ckpt_api::text::decode(&std::fs::read(&file).unwrap()),
            &["say done", &format!("ckptctl hook {agent}")],
        );
        t.sh(&format!(
            "ckptctl setup {agent} -y --remove; ls -l ../dotfiles.json | grep -q '^-rw-------'"
        ));
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
    }
}

#[test]
fn a_settings_file_that_cannot_be_read_is_refused() {
    let t = Sandbox::new();
    for broken in
        [r#"{"a": 1,}"#, r#"{"a": "#, "[]", r#"{"hooks": 3}"#, r#"{"hooks": {"Stop": {}}}"#]
    {
        let error = t.fails(&format!("mkdir -p ~/.claude; echo '{broken}' >~/.claude/settings.json; ckptctl setup codex claude --yes"));
        assert_says(&error, &["settings.json", "left as it is"]);
        assert!(
            t.read("../home/.claude/settings.json") == broken.trim_end()
                && !t.has("../home/.codex")
        );
    }
}

#[test]
fn an_installed_hook_works_from_any_path_and_is_silent_once_ckptctl_is_gone() {
    let t = Sandbox::new();
    t.sh(r#"ckptctl watch; mkdir "../it's a \$dir"; cp ../bin/ckptctl ../it*; ../it*/ckptctl setup claude --yes"#);
    let settings: Value = serde_json::from_str(&t.read("../home/.claude/settings.json")).unwrap();
    let payload = json!({"session_id": "s", "hook_event_name": "PreCompact"});
    let fire = format!(
        "unset CKPT_HOME; echo '{payload}' | ({})",
        settings["hooks"]["PreCompact"][0]["hooks"][0]["command"].as_str().unwrap()
    );
    t.sh(&fire);
    assert_eq!(t.kinds()[0], "pre-compact");
    assert_eq!(t.attempt(&format!("rm -r ../it*; {fire}")), (0, String::new(), String::new()));

    let (status, report, _) = t.attempt("ckptctl doctor");
    assert!(status == 1 && report.contains("ckptctl setup claude"), "{report}");
    assert_eq!(t.sh("ckptctl setup claude -y >/dev/null; ckptctl doctor >/dev/null; grep -c 'hook claude' ~/.claude/settings.json"), "8\n");
}

#[test]
fn with_no_target_it_offers_what_is_installed() {
    let t = Sandbox::new();
    let offer = t.sh("touch ../bin/gemini; ln -s $(command -v git) ../bin; PATH=$PWD/../bin ../bin/ckptctl setup --dry-run --json");
    let offer: Value = serde_json::from_str(&offer).unwrap();
    assert_eq!(strings(&offer["targets"], "target"), ["gemini", "git"]);
}

#[test]
fn a_push_makes_pre_deploy_and_the_users_own_hook_still_decides() {
    let own_hooks = [
        "printf '#!/bin/sh\\nread line; echo \"$line\" >../heard; exec test -e ../allow\\n' >$hook",
        "printf '#!/bin/sh\\ncat >../heard; test ${0##*/} != pre-push || test -e ../allow\\n' >../script; ln -s $PWD/../script $hook",
    ];
    for own in own_hooks {
        let t = Sandbox::watched();
        t.sh(&format!("git init -q --bare ../remote; mkdir .githooks; git config core.hooksPath .githooks; hook=.githooks/pre-push; {own}; chmod +x $hook"));
        let before = t.files();
        t.sh("ckptctl setup git --yes; if git push -q ../remote main; then exit 1; fi; touch ../allow; git push -q ../remote main");
        assert!(t.read("../heard").starts_with("refs/heads/main"));
        assert_eq!(t.json("show pre-deploy")["description"], "git push");
        t.sh("ckptctl setup git --remove --yes");
        assert_eq!(t.files(), before);
    }
}

#[test]
fn the_users_own_servers_and_skills_stay() {
    let t = Sandbox::new();
    t.sh(r#"mkdir -p ~/.codex/skills/checkpoint; echo mine >~/.codex/skills/checkpoint/SKILL.md
            printf '# mine\r\nmodel = "x"\r\n\r\n[mcp_servers.other]\r\ncommand = "y"\r\n' >~/.codex/config.toml
            printf '{\n  "mcpServers": {\n    "other": {}\n  }\n}\n' >~/.claude.json"#);
    let theirs = || {
        [".codex/config.toml", ".codex/skills/checkpoint/SKILL.md", ".claude.json"]
            .map(|file| t.read(&format!("../home/{file}")))
    };
    let before = theirs();
    t.sh("ckptctl setup codex claude --yes; test -f ~/.codex/skills/session-init/SKILL.md");
    assert_says(
        &theirs().concat(),
        &["[mcp_servers.ckpt]\r\n", "[mcp_servers.other]", "mine", r#""ckpt": {"#],
    );
    t.sh("ckptctl setup codex claude --yes --remove");
    assert_eq!(theirs(), before);
}

#[test]
fn removing_a_symlinked_plugin_removes_the_link() {
    let t = Sandbox::new();
    t.sh("ckptctl setup nvim -y; p=~/.config/nvim/plugin/ckpt.lua; mv $p ~/kept; ln -s ~/kept $p; ckptctl setup nvim -y --remove; test ! -L $p");
}

#[test]
fn doctor_reports_hooks_that_are_switched_off() {
    let t = Sandbox::new();
    t.sh("mkdir ~/.claude; echo '{\"disableAllHooks\": true}' >~/.claude/settings.json; ckptctl setup claude -y");
    let (status, report, _) = t.attempt("ckptctl doctor");
    assert!(status == 1 && report.contains("disableAllHooks"), "{report}");
}

#[test]
fn a_file_that_the_team_tracks_is_left_alone_and_its_lines_are_shown() {
    let t = Sandbox::new();
    t.sh("mkdir .githooks; printf '#!/bin/sh\n' >.githooks/pre-commit; echo {} >.mcp.json; git add .; git commit -qm team
          git config core.hooksPath .githooks");
    let said = t.sh("ckptctl setup git claude --project --yes");
    assert_says(
        &said,
        &["pre-push yourself", "ckptctl hook git", ".mcp.json yourself", "mcpServers"],
    );
    assert_eq!(t.sh("git status --porcelain"), "?? .claude/\n");
    assert_says(&t.sh("ckptctl doctor"), &[".mcp.json lacks"]);
}

#[test]
fn doctor_fails_on_a_hook_that_has_been_erased_until_it_is_removed_on_purpose() {
    for (target, erase) in
        [("git", "rm .git/hooks/pre-push"), ("codex", "rm -r ~/.codex"), ("zsh", ": >~/.zshrc")]
    {
        let t = Sandbox::new();
        t.sh(&format!("ckptctl setup {target} --yes; ckptctl doctor; {erase}"));
        let (status, report, _) = t.attempt("ckptctl doctor");
        assert!(status == 1 && report.contains(&format!("ckptctl setup {target}")), "{report}");
        t.sh(&format!("ckptctl setup {target} --remove --yes; ckptctl doctor"));
    }
}

#[test]
fn two_agents_share_a_projects_mcp_server_until_both_are_removed() {
    let t = Sandbox::new();
    t.sh("ckptctl setup claude copilot --project -y; ckptctl setup claude --project --remove -y
          ckptctl doctor; grep ckptctl .mcp.json; ckptctl setup copilot --project --remove -y");
    assert!(!t.has(".mcp.json"));
}

#[test]
fn hooks_and_servers_are_told_where_the_store_is() {
    let t = Sandbox::new();
    t.sh("unset CKPT_HOME; export XDG_STATE_HOME=$HOME/state; ckptctl setup codex bash --yes
          for file in .codex/config.toml .codex/hooks.json .config/ckpt/ckpt.bash; do grep XDG_STATE_HOME ~/$file; done
          ckptctl setup codex --yes | grep already");
}

#[test]
fn a_startup_file_keeps_its_bytes_its_link_and_the_place_of_our_line() {
    let t = Sandbox::new();
    t.sh(r"printf '\357\273\277alias a=b\r\n' >../rc; cp ../rc ../before; ln -s ../rc ~/.bashrc; ckptctl setup bash -y");
    t.sh("echo later | tee -a ../rc >>../before; ckptctl setup bash -y | grep already");
    t.sh("ckptctl setup bash -y --remove; test -L ~/.bashrc; cmp ../rc ../before");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn settings_that_are_mounted_as_a_single_file_are_written_in_place() {
    crate::sandbox::require_root();
    let t = Sandbox::new();
    t.sh("echo {} >../host.json; touch ~/.claude.json
          unshare -m sh -ec 'mount --bind ../host.json ~/.claude.json; ckptctl setup claude -y
                             grep ckptctl ../host.json; ckptctl setup claude -y --remove'");
    assert_eq!(t.read("../host.json"), "{}");
}
