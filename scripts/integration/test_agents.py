"""Real coding agents, with a scripted model."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "copilot", "opencode"])
def test_a_file_that_the_agent_deletes_can_be_restored(box, agent):
    box.write("test_app.py", "def test_a():\n    assert open('a').read() == 'mended\\n'\n")
    box.sh(f"git add .; git commit -qm tests; ckptctl setup {agent} --yes")
    box.drive(
        agent,
        "Draft a plan, then tidy up.",
        *["--shell", "pytest -q", "--shell", "echo mended >a", "--shell", "pytest -q"],
        *["--write", "plan.md=precious\n", "--shell", "git clean -fd"],
    )
    assert not (box.repo / "plan.md").exists()
    box.wait_for(lambda: "session-end" in box.kinds())

    box.sh("ckptctl restore pre-refactor --yes")
    assert (box.repo / "plan.md").read_text() == "precious\n"
    assert box.kinds().count("tests-passing") == 1
    assert box.run("ckptctl", "cat", "tests-passing", "a") == "mended\n"

    [session] = box.sessions()
    assert session["agent"] == agent
    prompt, *steps, restore = box.ask("sessions", session["id"])["journal"]
    assert restore["type"] == "restore"
    assert prompt["text"] == "Draft a plan, then tidy up."
    # Copilot's hooks do not carry the reply.
    if agent != "copilot":
        reply = steps.pop()
        assert (reply["type"], reply["text"], session["last_reply"]) == ("reply", "Done.", "Done.")
    assert [step["exit_code"] for step in steps] == [1, 0, 0, None, 0]
    assert box.ask("doctor")["ok"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_everything_works_with_the_sandbox_on(box, agent):
    box.write("test_app.py", "def test_a(): pass\n")
    box.write(".gitignore", "__pycache__\n.pytest_cache\n")
    box.sh(f"git add .; git commit -qm tests; ckptctl watch; ckptctl setup {agent} --yes")
    # The command ends only after a checkpoint has been saved beside its placeholders.
    wait = "echo precious >draft; until [ -e ../go ]; do sleep 0.1; done"
    note = {"task": "Tidy up", "next_session": "Edit a:1"}
    with ThreadPoolExecutor() as pool:
        session = pool.submit(
            box.drive,
            agent,
            "Tidy up.",
            "--sandbox",
            *["--shell", wait, "--shell", "pytest -q", "--shell", "git clean -fq draft"],
            *["--shell", "ckptctl list; ckptctl run -- sh -c 'exit 7'; echo status $?"],
            *["--mcp", 'checkpoint_save={"name": "named"}'],
            *["--mcp", f"note_write={json.dumps(note)}"],
        )
        box.wait_for(lambda: (box.repo / "draft").exists() or session.done())
        placeholder = box.repo / {"claude": ".bashrc", "codex": ".agents"}[agent]
        had_placeholder = placeholder.exists()
        box.sh("ckptctl save during; touch ../go")
        requests = session.result()

    assert had_placeholder
    for text in ["a sandbox keeps this command", "MCP tools", "status 7", "session-checkpoint"]:
        assert text in requests
    assert box.ask("show", "named")["kind"] == "manual"
    assert box.ask("resume")["note"]["next_action"] == "Edit a:1"
    assert box.run("ckptctl", "cat", "pre-refactor", "draft") == "precious\n"
    assert [box.kinds().count(kind) for kind in ("pre-refactor", "tests-passing")] == [1, 1]
    changes = (found["changes"] for found in box.ask("list", "--all")["checkpoints"])
    paths = {change["path"].split("/")[0] for step in changes for change in step}
    assert paths <= {"draft", ".ai-session"}


@pytest.mark.parametrize("agent", ["copilot", "opencode"])
@pytest.mark.parametrize("scope", ["", "--project"])
def test_the_note_and_the_mcp_server_reach_the_model(box, agent, scope):
    box.sh(
        f"ckptctl setup {agent} {scope} --yes; ckptctl note write --task Locks --next 'Edit a:1'"
    )
    requests = box.drive(agent, "Go on.", "--mcp", 'checkpoint_save={"name": "named"}')
    assert "Next action: Edit a:1" in requests
    assert box.ask("show", "named")["kind"] == "manual"


def test_opencodes_subagent_works_in_its_parents_turn_and_continue_gets_the_note(box):
    box.sh("ckptctl setup opencode --yes")
    box.drive("opencode", "Delegate it.", "--subagent", "echo 2 >a")
    [session] = box.sessions()
    assert (session["last_prompt"], session["files_changed"]) == ("Delegate it.", ["a"])

    assert "Task: Delegate it." in box.drive("opencode", "More.", "--resume", "last")


def test_gemini_keeps_the_first_prompt_of_a_resumed_session_that_got_a_note(box):
    box.sh("ckptctl setup gemini --yes; ckptctl note write --task Locks --next 'Edit a:1'")
    assert "Next action: Edit a:1" in box.drive("gemini", "Paint the shed.")
    requests = box.drive("gemini", "Go on.", "--resume", box.sessions()[0]["id"])
    contents = json.loads(requests.splitlines()[-1])["body"]["contents"]
    texts = [part.get("text", "") for message in contents for part in message["parts"]]
    assert any(text.startswith("Paint the shed.") for text in texts)
