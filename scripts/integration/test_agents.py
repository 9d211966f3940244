"""Real coding agents, with a scripted model."""

import json

import pytest


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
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
    assert (session["agent"], session["last_reply"]) == (agent, "Done.")
    prompt, *steps, reply = box.ask("sessions", session["id"])["journal"]
    assert prompt["text"] == "Draft a plan, then tidy up."
    assert (reply["type"], reply["text"]) == ("reply", "Done.")
    assert [step["exit_code"] for step in steps] == [1, 0, 0, None, 0]
    assert box.ask("doctor")["ok"]


def test_the_opencode_plugin_passes_events_on(box):
    """opencode itself is not run. Node calls the plugin according to opencode's published types."""
    box.sh("ckptctl setup opencode --yes; ckptctl note write --task Locks --next 'Edit a:1'")
    box.sh("cp ~/.config/opencode/plugins/ckpt.js ../plugin.mjs")
    script = """
        const { Ckpt } = await import(PLUGIN);
        const on = await Ckpt({ directory: process.cwd() });
        const [sessionID, args] = ["ses_1", { command: "git stash && npm test" }];
        const event = (type, properties) => on.event({ event: { type, properties } });
        await event("session.created", { info: { id: sessionID } });
        const system = [];
        await on["experimental.chat.system.transform"]({ sessionID }, { system });
        console.log(system[0]);
        await on["chat.message"]({ sessionID }, { parts: [{ type: "text", text: "Test it." }] });
        const call = { tool: "bash", sessionID, callID: "1" };
        await on["tool.execute.before"](call, { args });
        await on["tool.execute.after"]({ ...call, args }, { output: "", metadata: { exit: 0 } });
        await event("todo.updated", { sessionID, todos: [{ content: "Ship", status: "pending" }] });
        await event("message.part.updated", { part: { type: "text", sessionID, text: "Green." } });
        await event("session.idle", { sessionID });
        await on.dispose();
    """.replace("PLUGIN", json.dumps(str(box.top / "plugin.mjs")))
    assert box.run("node", "--input-type=module", "-e", script).startswith("Next action: Edit a:1")
    assert box.kinds() == ["session-end", "tests-passing", "pre-refactor", "manual"]
    [session] = box.sessions()
    assert (session["last_reply"], session["todos"][0]["text"]) == ("Green.", "Ship")
