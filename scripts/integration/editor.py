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
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright
from playwright.sync_api import TimeoutError as PlaywrightTimeout

TIMEOUT_MS = 60_000
ATTEMPT_MS = 5_000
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


def until_it_works(attempt: Callable[[], None]) -> None:
    for _ in range(TIMEOUT_MS // ATTEMPT_MS - 1):
        with contextlib.suppress(PlaywrightTimeout):
            return attempt()
    return attempt()


class Editor:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.status = page.locator('[id="ckpt.ckpt.status"]')
        self.dialog = page.locator(".monaco-dialog-box")
        self.sidebar = page.locator(".part.sidebar")
        self.text = page.locator(".editor-instance .view-lines").last

    def wait_until_connected(self) -> None:
        expect(self.status).to_contain_text(re.compile("[Pp]rotected"))

    def open_ckpt(self) -> None:
        self.page.locator('.activitybar a[aria-label^="ckpt"]').click()

    def command(self, title: str) -> None:
        self.quick_open("F1", f">{title}", title)

    def quick_open(self, key: str, typed: str, shown: str) -> None:
        def attempt() -> None:
            self.page.keyboard.press(key)
            self.choose(typed, shown, ATTEMPT_MS)

        # An editor that is still opening takes the focus, and that closes the quick input.
        until_it_works(attempt)

    def choose(self, typed: str, shown: str, timeout: int = TIMEOUT_MS) -> None:
        """Picks an item of the quick input that is open."""
        self.page.locator(".quick-input-box input").fill(typed, timeout=timeout)
        item = self.page.locator(".quick-input-list .monaco-list-row", has_text=shown).first
        item.click(timeout=timeout)

    def answer(self, title: str, text: str) -> None:
        """Fills in an input box."""
        expect(self.page.locator(".quick-input-title")).to_have_text(title)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def open_file(self, name: str) -> None:
        self.quick_open("Control+p", name, name)
        expect(self.page.locator(".tab.active")).to_contain_text(name)
        self.text.click()

    def view(self, title: str) -> Locator:
        header = self.page.locator(".pane-header .title", has_text=re.compile(f"^{title}$"))
        return self.sidebar.locator(".pane").filter(has=header)

    def row(self, text: str, view: str | None = None) -> Locator:
        within = self.view(view) if view else self.sidebar
        return within.get_by_role("treeitem").filter(has_text=text).first

    def scroll_to(self, text: str, view: str) -> Locator:
        """Finds a row at the end of a view. Rows that are out of sight are not in the page."""

        def attempt() -> None:
            self.view(view).get_by_role("tree").press("End")
            self.row(text, view).wait_for(timeout=ATTEMPT_MS)

        until_it_works(attempt)
        return self.row(text, view)

    def click_action(self, row: Locator, title: str) -> None:
        def attempt() -> None:
            row.hover()
            row.get_by_role("button", name=title).click(timeout=ATTEMPT_MS)

        # The buttons show only under the pointer, and a new checkpoint can move the row away.
        until_it_works(attempt)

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


def add_code_server(programs: Path, prefix: Path) -> None:
    """Writes a launcher. The package's own one would share its extensions between all homes."""
    launcher = programs / "code-server"
    entry = prefix / "share/code-server/out/node/entry.js"
    launcher.write_text(f'#!/bin/sh\nexec "{prefix}/bin/node" "{entry}" "$@"\n')
    launcher.chmod(0o755)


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
    server = subprocess.Popen(
        command, env=server_env, stdout=subprocess.DEVNULL, start_new_session=True
    )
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
                editor.wait_until_connected()
                yield editor
            finally:
                page.screenshot(path=Path(env["HOME"], "last.png"))
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
