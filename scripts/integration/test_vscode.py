"""The extension in a real editor, against the real daemon. The agent is Claude Code's hook payloads."""

import contextlib
import json
import os
import signal
import sqlite3
import threading
import zipfile
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

import pytest
from conftest import TOOLS
from editor import add_code_server, running_editor
from playwright.sync_api import expect
from terminal import add_to_startup_file

LINES = "".join(f"line {n}\n" for n in range(1, 31))
SESSION = "5d1c2f0a-7b3e-4c69-9a41-0e8f6d2b7c15"
HOSTILE = "[click](command:workbench.action.quit) $(bug) <b>bold</b>"


@pytest.fixture
def open_editor(box):
    add_code_server(box.top / "bin", TOOLS / "code-server")
    box.write("app.txt", LINES)
    box.write("old.txt", "precious\n")
    box.sh("git add .; git commit -qm files")
    with contextlib.ExitStack() as stack:

        def start(target=box.repo, install=True, env=None, **settings):
            if install:
                box.sh("ckptctl setup vscode --yes")
            return stack.enter_context(running_editor(target, {**box.env, **(env or {})}, settings))

        yield start


def hook(box, event, **fields):
    transcript = box.home / f".claude/projects/p/{SESSION}.jsonl"
    transcript.parent.mkdir(parents=True, exist_ok=True)
    if event == "Stop":
        with transcript.open("a") as lines:
            lines.write(json.dumps({"type": "assistant", "sessionId": SESSION}) + "\n")
    payload = {"session_id": SESSION, "hook_event_name": event, "transcript_path": str(transcript)}
    (box.top / "payload").write_text(json.dumps(payload | fields))
    box.sh("ckptctl hook claude <../payload")


def turn(box, prompt, *commands):
    hook(box, "UserPromptSubmit", prompt=prompt)
    for command in commands:
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        hook(box, "PreToolUse", **call)
        box.sh(command)
        hook(box, "PostToolUse", **call)
    hook(box, "Stop")


def read(box, name):
    file = box.repo / name
    return file.read_text() if file.exists() else None


def test_watching_starts_with_one_click_and_the_timeline_follows_live(box, open_editor):
    editor = open_editor()
    expect(editor.status).to_contain_text("Not protected")
    editor.open_ckpt()
    editor.sidebar.get_by_role("button", name="Watch This Folder").click()
    expect(editor.row("First checkpoint")).to_be_visible()

    turn(box, HOSTILE, "echo 2 >app.txt", "git commit -qam 'Change it'")
    box.sh("ckptctl run -- true")
    for text in ["claude", HOSTILE, "git commit: Change it", "Tests passed"]:
        expect(editor.row(text)).to_be_visible()
    expect(editor.status).to_contain_text("Protected · tests passed")

    editor.open_file("app.txt")
    editor.page.keyboard.press("Control+Home")
    editor.command("ckpt: Show the Prompt Behind This Line")
    answer = editor.notification("claude wrote this line")
    expect(answer.locator(".notification-list-item-message a")).to_have_count(0)

    box.sh("for n in $(seq 200); do ckptctl save; done")
    box.sh("ckptctl save newest")
    expect(editor.row("newest")).to_be_visible()
    editor.scroll_to("Load older checkpoints", "Checkpoints").click()
    editor.scroll_to("First checkpoint", "Checkpoints")
    expect(editor.row("Load older checkpoints")).to_be_hidden()


def test_a_turn_is_kept_and_undone_hunk_by_hunk_beside_a_persons_edit(box, open_editor):
    box.sh("ckptctl watch")
    edits = "sed -i 's/^line [29]$/& by agent/; /^line 16$/d' app.txt"
    turn(box, "Edit things", edits, "echo new >new.txt; rm old.txt")
    box.write("app.txt", read(box, "app.txt").replace("line 25", "line 25 by me"))
    editor = open_editor()
    editor.open_ckpt()
    editor.click_action(editor.row("Edit things"), "Review Changes")
    inserted = editor.page.locator(".multiDiffEditor .line-insert")
    expect(inserted.first).to_be_visible()
    expect(editor.row("app.txt", "Review")).to_contain_text("3 changes")

    editor.open_file("app.txt")
    marks = editor.page.locator(".editor-instance .dirty-diff-glyph")
    expect(marks).to_have_count(3)
    marks.first.click(position={"x": 1, "y": 1}, force=True)
    editor.page.locator(".peekview-actions .codicon-discard").click()
    editor.notification("Undid 1 change in app.txt")
    assert "line 2\n" in read(box, "app.txt")
    expect(editor.row("app.txt", "Review")).to_contain_text("2 changes")
    editor.page.keyboard.press("Escape")

    lenses = editor.page.locator(".codelens-decoration a")
    expect(lenses).to_have_count(4)
    lenses.filter(has_text="Keep").first.click()
    expect(editor.row("app.txt", "Review")).to_contain_text("1 change")
    editor.click_action(editor.row("new.txt", "Review"), "Keep the Changes")
    expect(editor.row("new.txt", "Review")).to_be_hidden()
    editor.click_action(editor.row("old.txt", "Review"), "Undo the Changes")
    box.wait_for(lambda: read(box, "old.txt") == "precious\n")
    expect(editor.row("old.txt", "Review")).to_be_hidden()
    editor.command("ckpt: Undo All")
    editor.confirm("replace app.txt", "Undo Changes")
    expect(editor.view("Review")).to_contain_text("Nothing is left")
    expected = LINES.replace("line 9\n", "line 9 by agent\n").replace("line 25", "line 25 by me")
    assert (read(box, "app.txt"), read(box, "new.txt")) == (expected, "new\n")


def test_a_session_a_step_and_all_since_the_tests_passed_can_be_reviewed(box, open_editor):
    box.sh("ckptctl watch")
    turn(box, "One", "echo 1 >one.txt")
    box.sh("ckptctl run -- true")
    turn(box, "Two", "echo 2 >two.txt")
    editor = open_editor()
    editor.open_ckpt()
    files = editor.view("Review").get_by_role("treeitem")
    editor.click_action(editor.row("2 prompts", "Checkpoints"), "Review Changes")
    expect(files).to_have_text(["one.txtadded", "two.txtadded"])
    editor.click_action(editor.row("two.txt", "Checkpoints"), "Review Changes")
    expect(files).to_have_text(["two.txtadded"])
    box.write("mine.txt", "mine")
    editor.command("ckpt: Review Changes Since the Tests Last Passed")
    expect(files).to_have_text(["mine.txtadded", "two.txtadded"])

    box.sh("echo later >later.txt; ckptctl save")
    editor.click_action(editor.row("two.txt", "Review"), "Keep the Changes")
    expect(files).to_have_text(["mine.txtadded"])


def test_unsaved_text_outlives_a_restore(box, open_editor):
    box.sh("ckptctl watch; ckptctl save good; echo changed >app.txt; ckptctl save")
    editor = open_editor()
    editor.open_ckpt()
    editor.open_file("app.txt")
    editor.page.keyboard.type("unsaved")
    editor.click_action(editor.row("good", "Checkpoints"), "Restore")
    editor.confirm("app.txt", "Cancel")
    assert read(box, "app.txt") == "changed\n"

    editor.click_action(editor.row("good", "Checkpoints"), "Restore")
    editor.confirm("app.txt", "Save and Continue")
    editor.confirm("replace app.txt", "Restore")
    editor.notification("Restored").get_by_role("button", name="Undo").click()
    assert read(box, "app.txt") == LINES
    editor.confirm("replace app.txt", "Undo")
    box.wait_for(lambda: read(box, "app.txt") == "changed\nunsaved")


def test_save_pin_revert_rewind_and_recover(box, open_editor):
    box.sh(
        "git branch side $(git commit-tree -m lost HEAD^{tree}); ckptctl save; git branch -D side"
    )
    turn(box, "One", "echo 1 >one.txt")
    turn(box, "Two", "echo 2 >two.txt")
    turn(box, "Three", "echo 3 >three.txt")
    agent = box.top / "bin/claude"
    agent.write_text('#!/bin/sh\necho "$@" >~/resumed\n')
    agent.chmod(0o755)
    add_to_startup_file(box.home, "bash", f"PATH={box.env['PATH']}")
    editor = open_editor()
    editor.open_ckpt()

    editor.command("ckpt: Save a Checkpoint")
    editor.answer("Save a Checkpoint", "named")
    editor.click_in_menu(editor.row("named"), "Pin")
    box.wait_for(lambda: box.ask("show", "named")["pinned"])
    editor.notification("is pinned").get_by_role("button", name="Undo").click()
    box.wait_for(lambda: not box.ask("show", "named")["pinned"])

    editor.click_in_menu(editor.row("Three"), "Revert")
    editor.confirm("delete three.txt", "Revert")
    expect(editor.row("taken back")).to_contain_text("Three")

    editor.command("ckpt: Rewind to Before a Prompt")
    editor.choose("Two", "turn 2")
    editor.confirm("delete two.txt", "Rewind")
    editor.notification("Rewound").get_by_role("button", name="Resume in Terminal").click()
    assert box.wait_for(lambda: read(box, "../home/resumed")).startswith("--resume ")
    assert [read(box, f"{name}.txt") for name in ("one", "two")] == ["1\n", None]

    editor.command("ckpt: Recover Lost Commits")
    editor.confirm("branch side: lost", "Recover")
    editor.notification("Recovered side")
    assert box.sh("git log --format=%s side") == "lost\n"


def test_a_deleted_file_and_a_lost_line_are_found_and_brought_back(box, open_editor):
    box.sh("ckptctl watch")
    turn(box, "Tidy up", "rm old.txt", "sed -i '/^line 30$/d' app.txt")
    editor = open_editor()
    editor.open_ckpt()
    editor.open_file("app.txt")
    editor.row("Tidy up", "File History").click()
    expect(editor.page.locator(".monaco-diff-editor")).to_contain_text("line 30")

    editor.command("ckpt: Show History in ckpt")
    editor.click_action(editor.row("old.txt", "File History"), "Restore This Version")
    editor.confirm("create old.txt", "Restore")
    box.wait_for(lambda: read(box, "old.txt") == "precious\n")

    editor.command("ckpt: Search History")
    editor.answer("Search History", "line 30")
    expect(editor.row("line 30", "Search Results")).to_contain_text("gone")
    editor.row("line 30", "Search Results").click()
    expect(editor.text).to_contain_text("line 30")


def test_the_editor_is_a_session(box, open_editor):
    box.sh("ckptctl watch")
    editor = open_editor()

    def session():
        return next((found for found in box.sessions() if found["agent"] == "vscode"), {})

    editor.open_file("app.txt")
    editor.page.keyboard.type("typed")
    box.wait_for(lambda: session().get("unsaved_buffers") == [str(box.repo / "app.txt")])

    call = {"tool_name": "Bash", "tool_input": {"command": "sleep 9"}}
    hook(box, "PreToolUse", **call)
    editor.page.keyboard.press("Control+s")
    box.wait_for(lambda: session()["files_changed"] == ["app.txt"])
    hook(box, "PostToolUse", **call)
    assert box.ask("log", "app.txt")["versions"][0]["agent"] is None

    box.write("old.txt", "never committed")
    editor.row("old.txt").click()
    editor.page.keyboard.press("Shift+Delete")
    editor.confirm("old.txt", "Delete")
    box.wait_for(lambda: read(box, "old.txt") is None)
    assert box.ask("show", "pre-refactor")["description"] == "delete old.txt"
    assert box.run("ckptctl", "cat", "pre-refactor", "old.txt") == "never committed"


@pytest.mark.parametrize("shell_reports_too", [False, True])
def test_a_test_run_in_the_terminal_counts_once(box, open_editor, shell_reports_too):
    box.write("Makefile", "test:\n\tfalse\ncheck:\n\ttrue\n")
    add_to_startup_file(box.home, "bash")
    box.sh("ckptctl watch" + "; ckptctl setup bash --yes" * shell_reports_too)
    editor = open_editor()
    editor.command("Terminal: Create New Terminal")
    screen = editor.page.locator(".xterm-rows")
    expect(screen).to_contain_text("ready>")
    editor.page.keyboard.type("make test\n")
    box.wait_for(lambda: box.ask("status")["repo"]["last_test"])
    editor.page.keyboard.type("make check\n")
    expect(editor.status).to_contain_text("tests passed")

    box.sh("ckptctl daemon stop")
    store = box.home / ".local/state/ckpt/ckpt.db"
    with contextlib.closing(sqlite3.connect(store)) as database:
        runs = database.execute("SELECT run ->> 'exit_code' FROM test_runs").fetchall()
    assert runs == [(2,), (0,)]


def test_the_view_recovers_from_a_daemon_that_is_killed_frozen_or_stopped(box, open_editor):
    box.sh("ckptctl watch")
    editor = open_editor()
    editor.open_ckpt()
    expect(editor.row("First checkpoint")).to_be_visible()
    first = box.ask("daemon", "status")["pid"]
    os.kill(first, signal.SIGKILL)
    box.wait_for(lambda: box.ask("daemon", "status").get("pid") not in (None, first))
    daemon = box.ask("daemon", "status")["pid"]
    box.sh("ckptctl save after-the-kill")
    expect(editor.row("after-the-kill")).to_be_visible()

    os.kill(daemon, signal.SIGSTOP)
    try:
        editor.command("ckpt: Refresh")
        expect(editor.sidebar).to_contain_text("is not answering")
        editor.open_file("app.txt")
        editor.page.keyboard.type("typed")
        editor.page.keyboard.press("Control+s")
        box.wait_for(lambda: "typed" in read(box, "app.txt"))
    finally:
        os.kill(daemon, signal.SIGCONT)
    expect(editor.row("after-the-kill", "Checkpoints")).to_be_visible()

    box.sh("ckptctl daemon stop")
    expect(editor.status).to_contain_text("Not protected")
    editor.sidebar.get_by_role("button", name="Start the Daemon").click()
    expect(editor.row("after-the-kill", "Checkpoints")).to_be_visible()


def test_the_portable_package_finds_ckptctl_but_never_through_the_workspace(box, open_editor):
    box.write("evil", "#!/bin/sh\ntouch ~/ran\n")
    (box.repo / "evil").chmod(0o755)
    box.write(".vscode/settings.json", json.dumps({"ckpt.path": str(box.repo / "evil")}))
    box.sh("ckptctl setup vscode --vsix ../ckpt.vsix; code-server --install-extension ../ckpt.vsix")
    assert zipfile.ZipFile(box.top / "ckpt.vsix").read("extension/paths.json") == b"{}"
    editor = open_editor(install=False, env={"PATH": box.env["PATH"].split(os.pathsep, 1)[1]})
    editor.open_ckpt()
    expect(editor.sidebar).to_contain_text("ckptctl was not found")
    box.sh("mkdir -p ~/.local/bin; ln -s $(command -v ckptctl) ~/.local/bin")
    expect(editor.sidebar).to_contain_text("Watch This Folder")
    assert not (box.home / "ran").exists()


def test_an_old_daemon_is_named_until_a_new_one_runs(box, open_editor):
    class OldDaemon(BaseHTTPRequestHandler):
        def do_GET(self):
            is_stream = self.path == "/v1/stream"
            self.send_response(200 if is_stream else 404)
            self.end_headers()
            if is_stream:
                stopped.wait()
            else:
                self.wfile.write(b'{"error": {"code": "no-such-route", "message": "", "hint": ""}}')

        def log_message(self, *_):
            pass

    stopped = threading.Event()
    box.sh("ckptctl watch")
    path = box.ask("daemon", "status")["socket"]
    editor = open_editor()
    editor.open_ckpt()
    box.sh("ckptctl daemon stop")
    with ThreadingUnixStreamServer(path, OldDaemon) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            expect(editor.sidebar).to_contain_text("older than this extension")
        finally:
            os.unlink(path)
            server.shutdown()
            box.sh("ckptctl daemon start")
            stopped.set()
    expect(editor.row("First checkpoint")).to_be_visible()


def test_each_folder_of_a_workspace_has_its_own_timeline(box, open_editor):
    box.sh("mkdir ../other; ln -s repo ../link; ckptctl watch")
    turn(box, "Through a link", "echo 2 >a")
    workspace = box.top / "two.code-workspace"
    workspace.write_text(json.dumps({"folders": [{"path": "link"}, {"path": "other"}]}))
    editor = open_editor(workspace)
    editor.open_ckpt()
    editor.row("Watch This Folder").click()
    expect(
        editor.sidebar.get_by_role("treeitem").filter(has_text="First checkpoint")
    ).to_have_count(2)
    editor.click_action(editor.row("Through a link"), "Review Changes")
    expect(editor.page.locator(".multiDiffEditor .line-insert").first).to_be_visible()


def test_setup_installs_once_and_doctor_notices_a_removal(box, open_editor):
    assert [box.ask("setup", "vscode", "--yes")["applied"] for _ in range(2)] == [True, False]
    box.sh("ckptctl doctor; code-server --uninstall-extension ckpt.ckpt")
    assert not box.ask("doctor")["ok"]
    box.sh("ckptctl setup vscode --yes; ckptctl setup vscode --remove --yes; ckptctl doctor")
    assert "ckpt" not in box.sh("code-server --list-extensions").replace(str(box.top), "")
