"""A rewind forks a real agent's conversation, and that agent resumes the fork."""

import json
from pathlib import Path

import pytest

AGENTS = ["claude", "codex", "gemini"]
TRANSCRIPTS = {
    "claude": ".claude/projects/*/*.jsonl",
    "codex": ".codex/sessions/*/*/*/*.jsonl",
    "gemini": ".gemini/tmp/*/chats/*.jsonl",
}


class Conversation:
    """Turn N says `prompt-N`, writes `file-N` and answers `answer-N`."""

    def __init__(self, box, agent):
        self.box, self.agent, self.id = box, agent, None
        box.sh(f"ckptctl setup {agent} --yes")

    def say(self, prompt, *steps):
        resume = ["--resume", self.id] if self.id else []
        sent = self.box.drive(self.agent, prompt, *resume, *steps)
        self.id = self.id or self.box.sessions()[0]["id"]
        return sent

    def turn(self, n):
        return self.say(f"prompt-{n}", "--write", f"file-{n}=text", "--answer", f"answer-{n}")

    def transcripts(self):
        return {file: file.read_bytes() for file in self.box.home.glob(TRANSCRIPTS[self.agent])}

    def rewind_to(self, prompt, *options):
        journal = self.box.ask("sessions", self.id)["journal"]
        prompts = [entry["text"] for entry in journal if entry["type"] == "prompt"]
        turn = str(prompts.index(prompt) + 1)
        reply = self.box.ask("rewind", "--session", self.id, "--turn", turn, "--yes", *options)
        assert reply.get("resume"), reply
        assert reply["resume"]["agent"] == self.agent
        assert reply["resume"]["command"].endswith(f"resume {reply['resume']['session']}")
        return reply["resume"]["session"]

    def resume(self, fork, repo=None):
        """The last request that the agent sends when it goes on with a fork."""
        sent = self.box.drive(self.agent, "go-on", "--resume", fork, repo=repo)
        return sent.splitlines()[-1]

    def compact(self):
        summary = ["--answer", "the-summary"]
        if self.agent == "claude":
            self.say("/compact", *summary)
            return
        if self.agent == "codex":
            settings = self.box.home / ".codex/config.toml"
            original = settings.read_text()
            settings.write_text(f"model_auto_compact_token_limit = 5\n{original}")
        else:
            settings = self.box.home / ".gemini/settings.json"
            original = settings.read_text()
            eager = {"model": {"compressionThreshold": 0.0000001}}
            settings.write_text(json.dumps(json.loads(original) | eager))
        self.say("compact now", *summary)
        settings.write_text(original)


def files(directory: Path):
    return sorted(file.name for file in directory.glob("file-*"))


@pytest.mark.parametrize("agent", AGENTS)
def test_the_resumed_agent_has_the_earlier_turns_and_none_of_the_later(box, agent):
    talk = Conversation(box, agent)
    for n in (1, 2, 3, 4):
        talk.turn(n)
    originals = talk.transcripts()

    fork = talk.rewind_to("prompt-3")
    assert files(box.repo) == ["file-1", "file-2"]
    sent = talk.resume(fork)
    # With the quote, a prompt must be a message of its own, and not a part of ckpt's note.
    for kept in ('"prompt-1', "answer-1", '"prompt-2', "answer-2", "go-on"):
        assert kept in sent
    for gone in ("prompt-3", "answer-3", "prompt-4", "answer-4"):
        assert gone not in sent
    assert originals.items() <= talk.transcripts().items()

    box.sh("ckptctl undo --yes")
    assert len(files(box.repo)) == 4
    assert "ckpt has changed files on request" in talk.say("and now?")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_deleted_transcript_is_forked_from_the_copy_also_into_a_worktree(box, agent):
    talk = Conversation(box, agent)
    for n in (1, 2):
        talk.turn(n)
    box.sh("ckptctl rewind --dry-run")
    for file in talk.transcripts():
        file.unlink()

    worktree = box.top / "other"
    for repo, options in ((worktree, ["--worktree", worktree]), (box.repo, [])):
        sent = talk.resume(talk.rewind_to("prompt-2", *options), repo)
        assert files(repo) == ["file-1"]
        assert "answer-1" in sent and "answer-2" not in sent


@pytest.mark.parametrize("agent", AGENTS)
def test_a_compacted_session_is_forked_on_either_side_of_the_compaction(box, agent):
    talk = Conversation(box, agent)
    talk.say("prompt-1 " + "padding " * 3000, "--answer", "answer-1")
    talk.turn(2)
    talk.compact()
    compacted = talk.turn(3).splitlines()[-1]
    assert "the-summary" in compacted and "answer-1" not in compacted

    sent = talk.resume(talk.rewind_to("prompt-3"))
    assert "the-summary" in sent and "answer-1" not in sent and "prompt-3" not in sent
    sent = talk.resume(talk.rewind_to("prompt-2"))
    assert "answer-1" in sent and "the-summary" not in sent and "prompt-2" not in sent
