//! What agents' sandboxes leave in the work tree while a command runs.

use crate::sandbox::{Sandbox, assert_says};

const APPEAR: &str = "mkdir -p .claude/.cc-writes .agents .aws sub/.codex
    (umask 222; touch .bashrc .mcp.json .vscode .claude/hooks sub/.idea)";

#[test]
fn placeholders_are_in_no_checkpoint_but_the_real_things_are() {
    let t = Sandbox::new();
    t.sh(&format!("mkdir sub; save A; {APPEAR}; save B"));
    assert_eq!(t.json("show A")["tree"], t.json("show B")["tree"]);
    for path in [".bashrc", ".agents"] {
        assert_says(&t.attempt(&format!("ckptctl why {path}")).1, &["placeholder"]);
    }
    t.sh("chmod u+w .bashrc; git add .mcp.json; echo x >.aws/config; (umask 222; touch other); save C");
    assert_eq!(t.paths_of("C"), ".aws .aws/config .bashrc .mcp.json a b other sub");
}

#[test]
fn a_restore_puts_the_real_thing_in_the_place_of_a_leftover() {
    let t = Sandbox::new();
    t.sh("mkdir .claude .vscode sub; echo 1 | tee .mcp.json .claude/settings.json .vscode/tasks.json; save A");
    t.sh(&format!("rm -r .claude .vscode .mcp.json; save B; {APPEAR}; restore A"));
    assert_eq!(t.sh("cat .mcp.json .claude/settings.json .vscode/tasks.json"), "1\n1\n1\n");
    t.sh("restore B");
    assert!(!t.has(".claude/settings.json") && t.has(".claude/hooks"));
}
