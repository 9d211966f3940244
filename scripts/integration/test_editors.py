"""Real editors, run headless."""

import json
import os
import signal
import sys

import pytest

START = {
    "nvim": ["nvim", "--headless"],
    "vim": ["vim", "--not-a-term", "-es", "-N", "-u", "NORC", "--cmd", "set loadplugins"],
}
WAIT = """
function! Until(condition) abort
  for _ in range(3000)
    if eval(a:condition) | return | endif
    sleep 10m
  endfor
  cquit
endfunction
"""

# Answers a rename by replacing the first line.
LANGUAGE_SERVER = """
import json, sys
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    result = {"capabilities": {"renameProvider": True}}
    if message["method"] == "textDocument/rename":
        line = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 99}}
        edit = {"range": line, "newText": message["params"]["newName"]}
        result = {"changes": {message["params"]["textDocument"]["uri"]: [edit]}}
    if "id" in message:
        reply = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        print(f"Content-Length: {len(reply)}\\r\\n\\r\\n{reply}", end="", flush=True)
"""


def edit(box, editor, script):
    """Opens `a`, runs the script once the editor has started, and quits without writing."""
    (box.top / "script.vim").write_text(f"{WAIT}\n{script}\nqall!\n")
    once_started = "autocmd VimEnter * ++nested source ../script.vim"
    box.run(*START[editor], "-c", once_started, "a")


@pytest.mark.parametrize("editor", START)
def test_a_session_saves_lists_diffs_and_names_its_unsaved_buffers(box, editor):
    box.sh(f"ckptctl setup {editor} --yes")
    edit(
        box,
        editor,
        """
        call Until("system('ckptctl daemon status >/dev/null && ckptctl sessions') =~ 'open'")
        CkptSave from the editor
        call Until("execute('messages') =~ 'ckpt: saved'")
        call setline(1, 'written') | write
        CkptDiff
        call Until("&filetype == 'diff'")
        write ../diff | close
        call setline(1, 'unsaved')
        CkptList
        call Until("&filetype == 'ckpt'")
        write ../list
        """,
    )
    assert "+written" in (box.top / "diff").read_text()
    assert "from the editor" in (box.top / "list").read_text()
    session = box.wait_for(lambda: next((s for s in box.sessions() if s["ended_at"]), None))
    assert (session["agent"], session["unsaved_buffers"]) == (editor, [str(box.repo / "a")])
    assert box.run("ckptctl", "cat", "session-end", "a") == "written\n"


@pytest.mark.parametrize("editor", START)
def test_a_frozen_daemon_does_not_hang_the_editor(box, editor):
    box.sh(f"ckptctl setup {editor} --yes; ckptctl watch")
    daemon = box.ask("daemon", "status")["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        edit(box, editor, "CkptSave\nCkptList\ncall setline(1, 'edited') | write")
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert (box.repo / "a").read_text() == "edited\n"


def test_neovim_makes_pre_refactor_before_a_rename(box):
    box.sh("ckptctl setup nvim --yes; ckptctl watch; echo old_name >a")
    (box.top / "server.py").write_text(LANGUAGE_SERVER)
    edit(
        box,
        "nvim",
        f"""
        lua vim.lsp.start({{ name = "fake", cmd = {{ "{sys.executable}", "../server.py" }} }})
        call Until("luaeval('#vim.lsp.get_clients({{ bufnr = 0 }})')")
        lua vim.lsp.buf.rename("new_name")
        call Until("getline(1) == 'new_name'")
        write
        """,
    )
    assert box.ask("show", "pre-refactor")["description"] == "rename to new_name"
    assert box.run("ckptctl", "cat", "pre-refactor", "a") == "old_name\n"


@pytest.mark.parametrize("editor", START)
def test_a_save_during_an_agents_command_is_not_the_agents(box, editor):
    def hook(event):
        call = {"tool_name": "Bash", "tool_input": {"command": "pytest"}}
        payload = json.dumps({"session_id": "s", "hook_event_name": event, **call})
        box.sh(f"echo '{payload}' | ckptctl hook claude")

    box.sh(f"ckptctl setup {editor} --yes; ckptctl watch")
    hook("PreToolUse")
    edit(
        box,
        editor,
        f"""
        call Until("system('ckptctl sessions') =~ '{editor}'")
        call setline(1, 'written') | write
        call Until("system('ckptctl --json sessions') =~ '\\"a\\"'")
        """,
    )
    hook("PostToolUse")
    assert box.ask("log", "a")["versions"][0]["agent"] is None
