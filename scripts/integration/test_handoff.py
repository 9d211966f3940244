"""Work passes from one real agent to another, and through the official MCP client."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters


@pytest.mark.parametrize(
    ("first", "second"), [("claude", "codex"), ("codex", "gemini"), ("gemini", "claude")]
)
def test_the_next_agent_starts_out_knowing_what_the_last_one_did(box, first, second):
    box.sh(f"ckptctl setup {first} {second} --yes")
    box.drive(
        first,
        "Make the lock test pass.",
        *["--write", "test_lock.py=def test_lock():\n    assert False\n"],
        *["--shell", "pytest -q --junitxml=junit.xml"],
        *["--answer", "Next I would add a retry."],
    )
    box.wait_for(lambda: box.ask("note", "list")["notes"])
    box.sh("echo edited >a")

    model_input = box.drive(second, "Where were we?")
    for fact in (
        "Task: Make the lock test pass.",
        "failed: test_lock",
        "`pytest -q --junitxml=junit.xml` exited with 1",
        "Next I would add a retry.",
        "1 file changed: M a",
    ):
        assert fact in model_input
    assert "session-checkpoint" in model_input, "the agent is offered ckpt's skills"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_note_that_an_agent_writes_belongs_to_its_session(box, agent):
    box.sh(f"ckptctl setup {agent} --yes")
    note = "ckptctl note write --task 'Fix locks' --next 'Edit a:1'"
    model_input = box.drive(agent, "Wrap up.", "--shell", note)
    [session], [stored] = box.sessions(), box.ask("note", "list")["notes"]
    assert stored["checkpoint"]["session"] == session["id"]
    # Codex tells its model only the server's name. It lists the tools on demand.
    assert ("mcp__ckpt" if agent == "codex" else "checkpoint_restore") in model_input
    if agent == "claude":
        assert "ckpt-checkpoint.md" in box.drive(agent, "Go on."), (
            "Claude Code loads the memory index"
        )


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_the_official_mcp_client_restores_and_hands_over(box, mode):
    async def run_client():
        server = StdioServerParameters(command="ckptctl", args=["mcp"], env=box.env, cwd=box.repo)
        async with Client(server, mode=mode) as client:

            async def call(name, /, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result
                return result.content[0].text

            tools = (await client.list_tools()).tools
            destructive = [tool.name for tool in tools if tool.annotations.destructive_hint]
            assert destructive == ["checkpoint_restore", "checkpoint_revert", "tracker_close"]

            await call("checkpoint_save", name="good")
            box.sh("echo bad >a")
            assert "good" in await call("checkpoint_list")
            assert "+bad" in await call("checkpoint_diff", ref="good")
            plan = json.loads(await call("checkpoint_restore", ref="good"))
            assert (box.repo / "a").read_text() == "bad\n"
            await call("checkpoint_restore", ref=plan["ref"], confirm=plan["confirm"])
            assert (box.repo / "a").read_text() == "a\n"

            await call("note_write", topic="locks", status="red", next_session="Edit a:1")
            [note] = json.loads(await call("note_list"))["notes"]
            assert "Edit a:1" in await call("note_read", path=note["path"])

    asyncio.run(run_client())
