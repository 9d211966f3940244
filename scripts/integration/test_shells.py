"""Real shells on a terminal, connected by `ckptctl setup`."""

import os
import signal

import pytest
from conftest import TOOLS
from terminal import Terminal, add_to_startup_file

PREEXEC = f'. {TOOLS}/bash-preexec.sh; preexec() {{ echo "$1" >>~/seen; }}'
OLD_BASH = str(TOOLS / "old-bash/bin/bash")
# Each has a shell, its program, and the user's lines before and after ours.
SETUPS = {
    "bash": ("bash", "bash", "", ""),
    "bash as in Debian": (
        "bash",
        "bash",
        "HISTCONTROL=ignoreboth",
        'PROMPT_COMMAND="history -a; $PROMPT_COMMAND"',
    ),
    "bash 4.4": ("bash", OLD_BASH, "HISTCONTROL=ignoreboth; PROMPT_COMMAND='history -a'", ""),
    "bash after bash-preexec": ("bash", "bash", f"HISTCONTROL=ignoreboth; {PREEXEC}", ""),
    "bash before bash-preexec": ("bash", "bash", "HISTCONTROL=ignoreboth", PREEXEC),
    "bash 4.4 before bash-preexec": ("bash", OLD_BASH, "HISTCONTROL=ignoreboth", PREEXEC),
    "zsh": ("zsh", "zsh", "setopt hist_ignore_space hist_ignore_dups", ""),
    "fish": ("fish", "fish", "", ""),
}
every_setup = pytest.mark.parametrize("terminal", SETUPS, indirect=True)
every_shell = pytest.mark.parametrize(
    "terminal", ["bash as in Debian", "zsh", "fish"], indirect=True
)


@pytest.fixture
def terminal(box, request):
    shell, program, before, after = SETUPS[request.param]
    box.write(".gitignore", "__pycache__\n.pytest_cache\n")
    box.write("test_app.py", "def test_a():\n    assert open('a').read() == 'mended\\n'\n")
    add_to_startup_file(box.home, shell, before)
    box.sh(f"git add .; git commit -qm tests; ckptctl watch; ckptctl setup {shell} --yes")
    add_to_startup_file(box.home, shell, after)
    terminal = Terminal([program, "-i"], box.repo, box.env)
    terminal.name = shell
    yield terminal
    terminal.close()


def commands(box):
    return [found["command"] for found in box.ask("list", "--all")["checkpoints"]]


def stored_bytes(box):
    box.sh("ckptctl daemon stop")
    files = (box.home / ".local/state/ckpt").rglob("*")
    return b"".join(file.read_bytes() for file in files if file.is_file())


@every_setup
def test_a_persons_commands_get_what_an_agents_get(box, terminal):
    subshell = "begin; git clean -fdq; end" if terminal.name == "fish" else "(git clean -fdq)"
    for n, line in enumerate(["git clean -fdq", subshell, "git stash -uq"]):
        box.write("draft", f"precious {n}")
        assert terminal.run(line) == ""
        assert box.run("ckptctl", "cat", "pre-refactor", "draft") == f"precious {n}"
        assert box.ask("show", "pre-refactor")["command"] == line

    terminal.run("git push -q nowhere")
    assert box.ask("show", "pre-deploy")["command"] == "git push -q nowhere"

    terminal.run("pytest -q")
    red = box.wait_for(lambda: box.ask("status")["repo"]["last_test"])
    assert (red["passed"], red["exit_code"], red["evidence"]) == (False, 1, "shell")
    # The same line again, which bash leaves out of its history.
    box.write("a", "mended\n")
    terminal.run("pytest -q")
    box.wait_for(lambda: "tests-passing" in box.kinds())
    assert box.run("ckptctl", "cat", "tests-passing", "a") == "mended\n"

    for line in ["echo broken >a", "pytest -q | tail -1", "", "pytest -q; true", "true"]:
        terminal.run(line)
    assert box.kinds().count("tests-passing") == 1
    assert commands(box)[0] == "echo broken >a"
    assert (box.sessions(), box.ask("note", "list")["notes"]) == ([], [])


@every_setup
def test_a_private_command_is_protected_and_not_recorded(box, terminal):
    box.write("a", "mended\n")
    terminal.run("pytest -q")
    box.write("a", "broken\n")
    # bash reports the line before for this one.
    terminal.run(" true hunter2")
    box.write("draft", "precious")
    terminal.run(" git clean -fdq -e hunter2")
    assert box.run("ckptctl", "cat", box.wait_for(lambda: pre_refactor(box)), "draft") == "precious"
    terminal.run("ckptctl purge --text hunter2 --dry-run; touch new")
    terminal.run("true")
    assert box.kinds().count("tests-passing") == 1
    assert set(commands(box)) == {None, "pytest -q"}
    assert b"hunter2" not in stored_bytes(box)


def pre_refactor(box):
    return box.ask("show", "pre-refactor").get("id")


@every_setup
def test_the_shell_behaves_as_before(box, terminal):
    if terminal.name == "fish":
        terminal.run("source ~/.config/fish/conf.d/ckpt.fish")
        terminal.run("sh -c 'exit 3'")
        assert terminal.run("echo $status") == "3"
    else:
        terminal.run(f". ~/.config/ckpt/ckpt.{terminal.name}")
        terminal.run("sh -c 'exit 3' last")
        assert terminal.run("echo $? $_") == "3 last"
        terminal.run("sleep 600 &")
        job = terminal.run("echo $!")
        assert terminal.run("ps -o comm= -p $!") == "sleep"
        os.kill(int(job), signal.SIGKILL)
    terminal.run("alias tidy='git clean -fdq'")
    box.write("draft", "precious")
    terminal.run("tidy")
    assert box.kinds().count("pre-refactor") == 1
    assert box.ask("show", "pre-refactor")["command"] == "tidy"
    if "bash-preexec" in os.environ["PYTEST_CURRENT_TEST"]:
        assert (box.home / "seen").read_text().endswith("\ntidy\n")


@every_shell
def test_only_watched_repos_are_concerned(box, terminal):
    box.sh("git init -q ../other; touch ../other/x; ln -s repo ../link")
    terminal.run("cd ../other")
    terminal.run("git clean -fdq")
    assert len(box.ask("status")["repos"]) == 1
    for line in ["git -C ../repo clean -fdq", "rm -rf ../repo/draft"]:
        box.write("draft", line)
        terminal.run(line)
        assert box.run("ckptctl", "cat", "pre-refactor", "draft") == line
    terminal.run("cd ../link")
    terminal.run("git stash -q")
    assert box.ask("show", "pre-refactor")["command"] == "git stash -q"


@every_shell
def test_a_frozen_stopped_or_missing_daemon_is_no_obstacle(box, terminal):
    pid = box.ask("daemon", "status")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        assert [terminal.run("echo fine") for _ in range(3)] == ["fine"] * 3
    finally:
        os.kill(pid, signal.SIGCONT)

    terminal.run("ckptctl daemon stop")
    terminal.run("ls")
    assert not box.ask("daemon", "status")["running"]
    box.write("draft", "precious")
    terminal.run("git clean -fdq")
    assert box.run("ckptctl", "cat", "pre-refactor", "draft") == "precious"

    terminal.run("set __ckpt_program /gone" if terminal.name == "fish" else "__ckpt_program=/gone")
    assert terminal.run("echo fine") == "fine"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_an_agents_own_shell_stays_quiet(box, shell):
    add_to_startup_file(box.home, shell)
    box.sh(f"ckptctl watch; ckptctl setup {shell} --yes")
    terminal = Terminal([shell, "-i"], box.repo, {**box.env, "CURSOR_AGENT": "1"})
    terminal.run("git stash")
    terminal.close()
    assert box.kinds() == ["auto"]


@pytest.mark.parametrize("terminal", ["bash as in Debian", "bash 4.4"], indirect=True)
def test_bash_keeps_its_options_and_traps(box, terminal):
    terminal.run("pytest -q")
    terminal.run(" ! pytest -q")
    terminal.run("set -eu; trap 'echo trapped' ERR; trap : DEBUG")
    assert [terminal.run(line) for line in ["false && true", " true", ""]] == ["", "", ""]
    assert "tests-passing" not in box.kinds()
    terminal.run(" git stash -q")
    box.wait_for(lambda: pre_refactor(box))
    terminal.run("set -x")
    assert "ckpt" not in terminal.run("echo hi")
