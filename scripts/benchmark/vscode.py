"""How long the extension's view takes to fill, in a real editor."""

import tempfile
from pathlib import Path

from integration.editor import Editor, add_code_server, running_editor

from .measures import median_and_p95, row
from .tools import Ckpt

CHECKPOINTS = 10_000
CHECKPOINTS_PER_TURN = 10

# Timed in the page, so that the test driver's own polling does not count.
TIME_FROM_CLICK_TO_ROWS = """document.addEventListener("mousedown", ({ timeStamp }) => {
  const check = () => {
    if (document.querySelector('.sidebar [role="treeitem"] .codicon-comment')) {
      document.body.dataset.filledMs = performance.now() - timeStamp;
    } else {
      requestAnimationFrame(check);
    }
  };
  check();
}, { capture: true, once: true })"""


def make_history(ckpt: Ckpt) -> None:
    file = ckpt.tree / "Makefile"
    ckpt.save()
    for n in range(CHECKPOINTS):
        if n % CHECKPOINTS_PER_TURN == 0:
            ckpt.hook("Stop")
            ckpt.hook("UserPromptSubmit", prompt=f"Prompt {n // CHECKPOINTS_PER_TURN}")
        ckpt.hook("PreToolUse")
        file.write_text(f"version {n}\n")
        ckpt.hook("PostToolUse")
    if ckpt.ask("status")["repo"]["checkpoints"] < CHECKPOINTS:
        raise SystemExit("checkpoints are missing")


def first_fill(editor: Editor) -> float:
    """From a click on ckpt's icon, in an editor that has just started."""
    # The editor goes on starting for a while, on the same two cores.
    editor.page.wait_for_timeout(5000)
    editor.page.evaluate(TIME_FROM_CLICK_TO_ROWS)
    editor.open_ckpt()
    return float(editor.page.locator("body[data-filled-ms]").evaluate("it => it.dataset.filledMs"))


def view(ckpt: Ckpt, code_server: Path, rounds: int) -> None:
    original = (ckpt.tree / "Makefile").read_bytes()
    try:
        make_history(ckpt)
        with tempfile.TemporaryDirectory() as programs:
            add_code_server(Path(programs), code_server)
            ckpt.env["PATH"] = f"{programs}:{ckpt.env['PATH']}"
            ckpt.output("ckptctl", "setup", "vscode", "--yes")
            times = []
            for _ in range(rounds):
                with running_editor(ckpt.tree, ckpt.env) as editor:
                    times.append(first_fill(editor))
    finally:
        (ckpt.tree / "Makefile").write_bytes(original)
    row(f"VS Code's view fills, with {CHECKPOINTS:,} checkpoints", median_and_p95(times))
