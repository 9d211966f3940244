#!/usr/bin/env python3
"""Run one scripted, offline session of a real coding agent so that its hooks fire.

The script moves into a loopback-only network namespace (Linux; needs `unshare`
and `ip`), serves a mock model there and starts the agent with a clean
environment. The mock asks for one tool call per --write, --shell, --mcp or
--subagent, in the order given, and then answers.

Hooks are never installed here: the agent uses those already in --home or
--repo. Tool calls are approved in advance and, without --sandbox, run outside
the agent's sandbox, so use throw-away directories.

Exit status: 0 the agent ran the whole script, 1 it did not, 2 bad usage or
setup, 77 no network namespace (the agent was not started), 124 timed out.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NoReturn, TextIO
from urllib.parse import urlsplit

DUMMY_KEY = "dummy-key"
# Gemini CLI asks for the summary of a compression without streaming.
GEMINI_SINGLE_REPLY = ":generateContent"
SUBAGENT_PROMPT = "Subagent, run: "
OUTER_NAMESPACE = "DRIVE_AGENT_OUTER_NETNS"
INCOMPLETE, BAD_SETUP, NO_NAMESPACE, TIMED_OUT = 1, 2, 77, 124


@dataclass
class Shell:
    command: str


@dataclass
class Write:
    path: str
    text: str


Json = dict[str, Any]


@dataclass
class Mcp:
    """A call of a tool of the MCP server `ckpt`."""

    tool: str
    arguments: Json


@dataclass
class Subagent:
    """A task for a subagent, which runs one command. Only opencode's driver has this step."""

    command: str


Step = Shell | Write | Mcp | Subagent
Launch = tuple[list[str], dict[str, str]]


def fail(status: int, message: str) -> NoReturn:
    print(f"drive_agent: {message}", file=sys.stderr)
    sys.exit(status)


def merge_defaults(path: Path, defaults: Json) -> None:
    """Add missing keys to a JSON settings file, keeping every existing value."""

    def merge(into: Json, extra: Json) -> None:
        for key, value in extra.items():
            if isinstance(into.setdefault(key, value), dict) and isinstance(value, dict):
                merge(into[key], value)

    try:
        settings = json.loads(path.read_text()) if path.exists() else {}
    except ValueError as error:
        fail(BAD_SETUP, f"{path} is not plain JSON: {error}")
    if not isinstance(settings, dict):
        fail(BAD_SETUP, f"{path} is not a JSON object")
    before = json.dumps(settings)
    merge(settings, defaults)
    if json.dumps(settings) != before:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings, indent=2) + "\n")


class Agent(ABC):
    """Says how to start an agent's program, and speaks its model's API."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    @abstractmethod
    def launch(self, url: str) -> Launch:
        """Its arguments and environment."""

    @abstractmethod
    def is_turn(self, path: str, body: Json) -> bool:
        """Whether this is a request of the main conversation."""

    @abstractmethod
    def results(self, body: Json) -> int:
        """How many tool results the request carries."""

    @abstractmethod
    def reply(self, body: Json, step: Step | None, n: str) -> list[Json]:
        """The stream events for step n, or for the answer if there is no step."""

    def side_reply(self, path: str, body: Json) -> list[Json] | None:
        """The events for a request outside the main conversation, if it needs any."""
        return None

    def unsupported(self, step: Step) -> NoReturn:
        raise ValueError(f"the driver of {self.args.agent} has no step like {step}")


class Claude(Agent):
    def launch(self, url: str) -> Launch:
        argv = ["-p", "--allowedTools", "Bash,Edit,Write,mcp__ckpt"]
        if self.args.sandbox:
            sandbox = {
                "enabled": True,
                "failIfUnavailable": True,
                "allowUnsandboxedCommands": False,
            }
            argv += ["--settings", json.dumps({"sandbox": sandbox})]
        if self.args.model:
            argv += ["--model", self.args.model]
        if self.args.resume:
            argv += ["--resume", self.args.resume]
        return [*argv, "--", self.args.prompt], {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def is_turn(self, path: str, body: Json) -> bool:
        return path == "/v1/messages" and bool(body.get("tools"))

    def results(self, body: Json) -> int:
        lists = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
        return sum(block.get("type") == "tool_result" for blocks in lists for block in blocks)

    def reply(self, body: Json, step: Step | None, n: str) -> list[Json]:
        block: Json
        fields: Json
        if step is None:
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": self.args.answer}
        else:
            if isinstance(step, Shell):
                name, fields = "Bash", {"command": step.command}
            elif isinstance(step, Write):
                name = "Write"
                fields = {"file_path": str(self.args.repo / step.path), "content": step.text}
            elif isinstance(step, Mcp):
                name, fields = f"mcp__ckpt__{step.tool}", step.arguments
            else:
                self.unsupported(step)
            block = {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(fields)}
            stop = "tool_use"
        usage = {"input_tokens": 10, "output_tokens": 10}
        message: Json = {
            "id": f"msg_{n}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": [],
            "usage": usage,
        }
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]


class Codex(Agent):
    def launch(self, url: str) -> Launch:
        # A profile is layered over config.toml, which therefore stays the user's.
        profile = self.args.home / ".codex" / "drive-agent.config.toml"
        profile.parent.mkdir(exist_ok=True)
        profile.write_text(f"""\
model_provider = "mock"
allow_login_shell = false
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0

[projects.{json.dumps(str(self.args.repo), ensure_ascii=False)}]
trust_level = "trusted"
""")
        argv = [
            "exec",
            "--profile",
            "drive-agent",
            "--skip-git-repo-check",
            "--sandbox",
            "workspace-write" if self.args.sandbox else "danger-full-access",
            "--dangerously-bypass-hook-trust",
        ]
        if self.args.model:
            argv += ["--model", self.args.model]
        if self.args.resume:
            argv += ["resume", self.args.resume]
        return [*argv, "--", self.args.prompt], {"MOCK_API_KEY": DUMMY_KEY}

    def is_turn(self, path: str, body: Json) -> bool:
        return path == "/v1/responses"

    def results(self, body: Json) -> int:
        return sum(item.get("type", "").endswith("_call_output") for item in body["input"])

    def call(self, body: Json, step: Step) -> Json:
        value: Json | str
        # Newer models get no direct tools: they call them from JavaScript.
        direct = any(tool.get("name") == "exec_command" for tool in body.get("tools") or [])
        if isinstance(step, Shell):
            name, value = "exec_command", {"cmd": step.command, "yield_time_ms": 30000}
            if direct:
                return {"type": "function_call", "name": name, "arguments": json.dumps(value)}
        elif isinstance(step, Mcp):
            name, value = f"mcp__ckpt__{step.tool}", step.arguments
            if direct:
                call = {"namespace": "mcp__ckpt", "name": step.tool, "arguments": json.dumps(value)}
                return {"type": "function_call", **call}
        elif isinstance(step, Subagent):
            self.unsupported(step)
        else:
            added = "".join(f"+{line}\n" for line in step.text.splitlines())
            name = "apply_patch"
            value = f"*** Begin Patch\n*** Add File: {step.path}\n{added}*** End Patch\n"
            if direct:
                return {"type": "custom_tool_call", "name": name, "input": value}
        source = f"text(await tools.{name}({json.dumps(value)}));"
        return {"type": "custom_tool_call", "name": "exec", "input": source}

    def reply(self, body: Json, step: Step | None, n: str) -> list[Json]:
        item: Json
        if step is None:
            item = {
                "type": "message",
                "id": f"msg_{n}",
                "role": "assistant",
                "content": [{"type": "output_text", "text": self.args.answer}],
            }
        else:
            item = {"call_id": f"call_{n}", **self.call(body, step)}
        usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
        return [
            {"type": "response.created", "response": {"id": f"resp_{n}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{n}", "usage": usage}},
        ]


class Gemini(Agent):
    def launch(self, url: str) -> Launch:
        merge_defaults(
            self.args.home / ".gemini" / "settings.json",
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
                "privacy": {"usageStatisticsEnabled": False},
            },
        )
        # Naming a model skips the requests that would choose one.
        argv = ["--approval-mode", "yolo", "--model", self.args.model or "flash"]
        if self.args.resume:
            argv += ["--resume", self.args.resume]
        return [*argv, f"--prompt={self.args.prompt}"], {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": DUMMY_KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_TELEMETRY_ENABLED": "false",
        }

    def is_turn(self, path: str, body: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def side_reply(self, path: str, body: Json) -> list[Json] | None:
        return self.reply(body, None, "summary") if path.endswith(GEMINI_SINGLE_REPLY) else None

    def results(self, body: Json) -> int:
        return sum("functionResponse" in part for m in body["contents"] for part in m["parts"])

    def reply(self, body: Json, step: Step | None, n: str) -> list[Json]:
        part: Json
        if step is None:
            part = {"text": self.args.answer}
        elif isinstance(step, Shell):
            fields = {"command": step.command}
            part = {"functionCall": {"name": "run_shell_command", "args": fields}}
        elif isinstance(step, Write):
            fields = {"file_path": step.path, "content": step.text}
            part = {"functionCall": {"name": "write_file", "args": fields}}
        else:
            self.unsupported(step)
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
        return [{"candidates": [candidate], "usageMetadata": usage}]


class ChatCompletions(Agent):
    """An agent whose model speaks OpenAI's chat completions."""

    @abstractmethod
    def call(self, step: Step) -> tuple[str, Json]:
        """The name and the arguments of the tool for a step."""

    def is_turn(self, path: str, body: Json) -> bool:
        return path.endswith("/chat/completions") and bool(body.get("tools"))

    def results(self, body: Json) -> int:
        return sum(message["role"] == "tool" for message in body["messages"])

    def reply(self, body: Json, step: Step | None, n: str) -> list[Json]:
        delta: Json = {"role": "assistant", "content": self.args.answer}
        if step is not None:
            name, arguments = self.call(step)
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [call]}
        chunk = {
            "id": f"chat_{n}",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": "mock",
        }
        last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        return [
            {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            {**chunk, "choices": [last], "usage": usage},
        ]


class Copilot(ChatCompletions):
    def launch(self, url: str) -> Launch:
        argv = ["--allow-all", "--no-auto-update"]
        if self.args.resume:
            argv += [f"--resume={self.args.resume}"]
        return [*argv, "--prompt", self.args.prompt], {
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_MODEL": self.args.model or "mock",
            "COPILOT_OFFLINE": "true",
            # It makes the folder trusted, so that a project's hooks and servers are loaded.
            "COPILOT_ALLOW_ALL": "true",
        }

    def call(self, step: Step) -> tuple[str, Json]:
        if isinstance(step, Shell):
            return "bash", {"command": step.command, "description": "A step"}
        if isinstance(step, Write):
            return "create", {"path": str(self.args.repo / step.path), "file_text": step.text}
        if isinstance(step, Mcp):
            return f"ckpt-{step.tool}", step.arguments
        self.unsupported(step)


class Opencode(ChatCompletions):
    def launch(self, url: str) -> Launch:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
            "models": {"mock": {"tool_call": True}},
        }
        config = {"provider": {"mock": provider}, "model": "mock/mock", "permission": "allow"}
        argv = ["run", "--title", "scripted"]
        if self.args.resume:
            argv += ["--continue"] if self.args.resume == "last" else ["-s", self.args.resume]
        return [*argv, "--", *self.args.prompt.split(" ")], {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",
        }

    def call(self, step: Step) -> tuple[str, Json]:
        if isinstance(step, Shell):
            return "bash", {"command": step.command, "description": "A step"}
        if isinstance(step, Write):
            return "write", {"filePath": str(self.args.repo / step.path), "content": step.text}
        if isinstance(step, Mcp):
            return f"ckpt_{step.tool}", step.arguments
        prompt = SUBAGENT_PROMPT + step.command
        return "task", {"description": "A task", "prompt": prompt, "subagent_type": "general"}

    def side_reply(self, path: str, body: Json) -> list[Json] | None:
        prompts = (m["content"] for m in body.get("messages", []) if m["role"] == "user")
        first = next(prompts, "")
        if not (isinstance(first, str) and first.startswith(SUBAGENT_PROMPT)):
            return None
        step = None if self.results(body) else Shell(first.removeprefix(SUBAGENT_PROMPT))
        return self.reply(body, step, "subagent")


AGENTS: dict[str, type[Claude | Codex | Gemini | Copilot | Opencode]] = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "copilot": Copilot,
    "opencode": Opencode,
}


class MockModel(ThreadingHTTPServer):
    """Picks each step by counting tool results, so a retried request is harmless."""

    def __init__(self, agent: Agent, steps: Sequence[Step], log: TextIO) -> None:
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.agent, self.steps, self.log = agent, steps, log
        self.lock = threading.Lock()
        self.answered = False
        # A resumed conversation starts with the results of its earlier tool calls.
        self.earlier_results: int | None = None

    def respond(self, path: str, body: Json) -> list[Json] | None:
        """Record a request; return its events, or None if it is not a turn."""
        with self.lock:
            print(json.dumps({"path": path, "body": body}), file=self.log, flush=True)
        if events := self.agent.side_reply(path, body):
            return events
        if not self.agent.is_turn(path, body):
            return None
        results = self.agent.results(body)
        # A compaction drops some of them.
        if self.earlier_results is None or results < self.earlier_results:
            self.earlier_results = results
        done = results - self.earlier_results
        step = self.steps[done] if done < len(self.steps) else None
        self.answered |= step is None
        return self.agent.reply(body, step, f"{os.getpid()}x{done + 1}")


class MockHandler(BaseHTTPRequestHandler):
    server: MockModel

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = urlsplit(self.path).path
        events = self.server.respond(path, body)
        if events is None:
            self.send_error(404)
            return
        self.send_response(200)
        if path.endswith(GEMINI_SINGLE_REPLY):
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(events[0]).encode())
            return
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def system_program(name: str) -> str:
    search = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    return shutil.which(name, path=search) or fail(NO_NAMESPACE, f"`{name}` not found")


def isolate() -> None:
    """Return only inside a fresh network namespace that has nothing but loopback."""
    unshare, ip = system_program("unshare"), system_program("ip")
    current = os.readlink("/proc/self/ns/net")
    if OUTER_NAMESPACE not in os.environ:
        command = [unshare, "--net"] + (["--map-root-user"] if os.geteuid() else [])
        probe = subprocess.run([*command, "true"], capture_output=True, text=True, check=False)
        if probe.returncode:
            fail(NO_NAMESPACE, f"no network namespace: {probe.stderr.strip()}")
        env = {**os.environ, OUTER_NAMESPACE: current}
        os.execve(unshare, [*command, sys.executable, *sys.argv], env)
    interfaces = [name for _, name in socket.if_nameindex()]
    if current == os.environ[OUTER_NAMESPACE] or interfaces != ["lo"]:
        fail(NO_NAMESPACE, f"not in a fresh loopback-only namespace: {interfaces}")
    if subprocess.run([ip, "link", "set", "lo", "up"], check=False).returncode:
        fail(NO_NAMESPACE, "cannot bring up loopback")


def clean_environment(home: Path, temporary: str) -> dict[str, str]:
    """Inherit nothing except where node and git are."""
    found = [os.path.dirname(path) for path in map(shutil.which, ["node", "git"]) if path]
    home.mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "TMPDIR": temporary,
        "PATH": os.pathsep.join(dict.fromkeys(found + os.defpath.split(os.pathsep))),
        "SHELL": shutil.which("bash", path=os.defpath) or "sh",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
    }


def run(argv: list[str], env: dict[str, str], cwd: Path, timeout: float) -> int:
    process = subprocess.Popen(
        argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        fail(TIMED_OUT, f"the agent was still running after {timeout:g} s")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def parse_args() -> argparse.Namespace:
    def pair(text: str) -> tuple[str, str]:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
        return key, value

    def resolved(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("agent", choices=AGENTS)
    add("--bin", required=True, type=os.path.abspath, metavar="PATH", help="the agent's program")
    add("--repo", required=True, type=resolved, metavar="DIR", help="where the agent works")
    add("--home", required=True, type=resolved, metavar="DIR", help="throw-away HOME")
    add("--prompt", required=True, metavar="TEXT")
    add(
        "--shell",
        dest="steps",
        action="append",
        default=[],
        type=Shell,
        metavar="CMD",
        help="run CMD with the agent's shell tool",
    )
    add(
        "--write",
        dest="steps",
        action="append",
        type=lambda text: Write(*pair(text)),
        metavar="FILE=TEXT",
        help="create FILE with the agent's own file tool",
    )
    add(
        "--mcp",
        dest="steps",
        action="append",
        type=lambda text: Mcp(pair(text)[0], json.loads(pair(text)[1])),
        metavar="TOOL=JSON",
        help="call a tool of the MCP server named ckpt",
    )
    add(
        "--subagent",
        dest="steps",
        action="append",
        type=Subagent,
        metavar="CMD",
        help="have a subagent run CMD",
    )
    add("--sandbox", action="store_true", help="turn on the sandbox of Claude Code or Codex")
    add(
        "--requests",
        default=os.devnull,
        metavar="FILE",
        help='write each model request as a JSON line {"path", "body"}',
    )
    add(
        "--env",
        action="append",
        default=[],
        type=pair,
        metavar="K=V",
        help="set a variable for the agent and its hooks",
    )
    add("--resume", metavar="ID", help="go on with this session of the agent's")
    add("--answer", default="Done.", metavar="TEXT", help="the model's last message")
    add("--model", metavar="NAME", help="model name; it decides which tools are offered")
    add("--timeout", default=120, type=float, metavar="SECONDS")
    args = parser.parse_args()
    if not shutil.which(args.bin):
        parser.error(f"--bin is not an executable file: {args.bin}")
    if not args.repo.is_dir():
        parser.error(f"--repo is not a directory: {args.repo}")
    return args


def main() -> None:
    args = parse_args()
    isolate()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    agent = AGENTS[args.agent](args)
    with (
        # Not in the home directory: Claude Code's sandbox has sockets there, whose paths must be short.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary,
        open(args.requests, "w") as log,
        MockModel(agent, args.steps, log) as mock,
    ):
        env = clean_environment(args.home, temporary)
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        try:
            argv, agent_env = agent.launch(f"http://127.0.0.1:{mock.server_port}")
            env |= agent_env | dict(args.env)
            status = run([args.bin, *argv], env, args.repo, args.timeout)
        finally:
            mock.shutdown()
    if status:
        fail(INCOMPLETE, f"the agent exited with status {status}")
    if not mock.answered:
        fail(INCOMPLETE, "the agent ended before the script did")


if __name__ == "__main__":
    main()
