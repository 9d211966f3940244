"""A real VS Code, as code-server in Chromium, for the tests and the benchmark.

Run it inside `scripts/isolated`, so that the server has no network and cannot outlive its caller.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

TIMEOUT_MS = 60_000
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "terminal.integrated.gpuAcceleration": "off",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
SERVER_OPTIONS = "--auth none --disable-telemetry --disable-update-check --disable-workspace-trust"


class Editor:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.status = page.locator('[id="ckpt.ckpt.status"]')
        self.dialog = page.locator(".monaco-dialog-box")
        self.sidebar = page.locator(".part.sidebar")
        self.text = page.locator(".editor-instance .view-lines").last

    def open_ckpt(self) -> None:
        self.page.locator('.activitybar a[aria-label^="ckpt"]').click()

    def command(self, title: str) -> None:
        self.page.keyboard.press("F1")
        self.choose(f">{title}", title)

    def choose(self, typed: str, shown: str) -> None:
        """Picks an item of the quick input that is open."""
        self.page.locator(".quick-input-box input").fill(typed)
        self.page.locator(".quick-input-list .monaco-list-row", has_text=shown).first.click()

    def answer(self, title: str, text: str) -> None:
        """Fills in an input box."""
        expect(self.page.locator(".quick-input-title")).to_have_text(title)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def open_file(self, name: str) -> None:
        self.page.keyboard.press("Control+p")
        self.choose(name, name)
        expect(self.page.locator(".tab.active")).to_contain_text(name)
        self.text.click()

    def view(self, title: str) -> Locator:
        header = self.page.locator(".pane-header .title", has_text=re.compile(f"^{title}$"))
        return self.sidebar.locator(".pane").filter(has=header)

    def row(self, text: str, view: str | None = None) -> Locator:
        within = self.view(view) if view else self.sidebar
        return within.get_by_role("treeitem").filter(has_text=text).first

    def click_action(self, row: Locator, title: str) -> None:
        row.hover()
        row.get_by_role("button", name=title).click()

    def click_in_menu(self, row: Locator, title: str) -> None:
        row.click(button="right")
        item = self.page.get_by_role("menuitem", name=title)
        # A menu ignores clicks just after it opens, but not keys.
        item.hover()
        self.page.keyboard.press("Enter")

    def confirm(self, says: str, button: str) -> None:
        expect(self.dialog).to_contain_text(says)
        self.dialog.get_by_role("button", name=button, exact=True).click()

    def notification(self, says: str) -> Locator:
        found = self.page.locator(".notification-toast", has_text=says).first
        expect(found).to_be_visible()
        return found


def wait_for_server(url: str) -> None:
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while True:
        try:
            urllib.request.urlopen(f"{url}/healthz").close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextlib.contextmanager
def running_editor(
    folder: Path, env: Mapping[str, str], settings: Mapping[str, object] | None = None
) -> Iterator[Editor]:
    """Opens a folder, or a `.code-workspace` file. `env` has code-server on its PATH."""
    file = Path(env["HOME"], ".local/share/code-server/User/settings.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({**SETTINGS, **(settings or {})}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["code-server", "--bind-addr", address, *SERVER_OPTIONS.split()]
    server_env = {**env, "EXTENSIONS_GALLERY": "{}", "SHELL": "/bin/bash"}
    server = subprocess.Popen(command, env=server_env, start_new_session=True)
    expect.set_options(timeout=TIMEOUT_MS)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 760})
            page.set_default_timeout(TIMEOUT_MS)
            wait_for_server(f"http://{address}")
            kind = "folder" if folder.is_dir() else "workspace"
            page.goto(f"http://{address}/?{kind}={folder}")
            editor = Editor(page)
            try:
                expect(editor.status).to_contain_text(re.compile("[Pp]rotected"))
                yield editor
            finally:
                page.screenshot(path=Path(env["HOME"], "last.png"))
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
