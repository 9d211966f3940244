"""Runs the guest that build.sh made, with one emulated CPU and no network, and cuts its power.

A cut is a SIGKILL of qemu. It loses what the guest had only in memory, but nothing that the guest
had handed to its disks.
"""

import contextlib
import os
import re
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

CHECKOUT = Path(__file__).resolve().parents[2]
TARGET_DIR = Path(os.environ.get("CARGO_TARGET_DIR") or CHECKOUT / "target")
VM_DIR = Path(os.environ.get("VM_DIR") or TARGET_DIR / "vm").resolve()
DISKS = ["root", "data"]
# Serial port 0 is the console, port 1 has a root shell, and port 2 has a login prompt.
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rw rootwait quiet mitigations=off"
    " console=ttyS2 console=ttyS0 systemd.debug_shell=ttyS1"
)
# The guest counts as stuck when a port that we wait on is silent for this many seconds.
MAX_SILENCE = 300
# The emulated kernel sometimes hangs before it has mounted a disk or printed a byte.
MAX_BOOT_SILENCE = 90
BOOT_ATTEMPTS = 3


class GuestError(Exception):
    """The guest did not do what the trial needs, so the trial cannot go on."""


class Result(NamedTuple):
    """A command's exit status, and its standard output and error together."""

    status: int
    output: str


class Terminal:
    """One of the guest's serial ports. All that it prints is also written to a log."""

    def __init__(self, log: TextIO) -> None:
        self.our_end, self.qemu_end = socket.socketpair()
        self.log = log
        self.unread = ""

    def send(self, line: str) -> None:
        """Types a line."""
        self.our_end.sendall(line.encode() + b"\n")

    def receive(self, max_silence: float) -> bool:
        """Adds what the guest prints next to `unread`. Returns false once qemu has gone."""
        self.our_end.settimeout(max_silence)
        try:
            data = self.our_end.recv(65536)
        except TimeoutError:
            message = f"the guest was silent for {max_silence} s; see {self.log.name}"
            raise GuestError(message) from None
        text = data.decode(errors="replace").replace("\r", "")
        self.log.write(text)
        self.unread += text
        return bool(data)

    def expect(self, pattern: str, max_silence: float = MAX_SILENCE) -> tuple[str, re.Match[str]]:
        """Waits for the pattern. Returns the text before it, and the match."""
        while not (match := re.search(pattern, self.unread)):
            if not self.receive(max_silence):
                raise GuestError(f"qemu exited. The guest last printed:\n{self.unread[-2000:]}")
        before = self.unread[: match.start()]
        self.unread = self.unread[match.end() :]
        return before, match

    def read_for(self, seconds: float) -> None:
        """Waits, and keeps reading meanwhile.

        qemu sends one byte at a time, so the socket is full after some 280 unread bytes. The guest
        would then work on, and a cut would lose what it has printed since.
        """
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            is_readable = select.select([self.our_end], [], [], left)[0]
            if is_readable and not self.receive(MAX_SILENCE):
                return

    def read_to_end(self) -> str:
        """After a cut, returns what the guest printed that has not been read."""
        while self.receive(max_silence=5):
            pass
        return self.unread

    def prepare_shell(self) -> None:
        """Waits for a prompt, then turns off echo, prompts and colour, to leave only output."""
        self.expect(r"[#$] $")
        settings = [
            "set +o emacs +H",
            "stty -echo -icanon cols 200",
            "PS1= PS2=",
            "export TERM=dumb PAGER=cat NO_COLOR=1",
            # The quotes keep the echo of this line from matching.
            "echo RE''ADY",
        ]
        self.send("; ".join(settings))
        self.expect("READY\n")

    def log_in(self) -> None:
        """Logs in as the user `dev`."""
        self.expect("login: ")
        self.send("dev")
        self.prepare_shell()

    def run(self, script: str, max_silence: float = MAX_SILENCE) -> Result:
        """Runs a script in a subshell, with no terminal as its input or output."""
        self.send("{ " + script + '\n} </dev/null 2>&1 | cat; echo "@@${PIPESTATUS[0]}@@"')
        output, match = self.expect(r"@@(\d+)@@\n", max_silence)
        return Result(int(match[1]), output.strip())

    def run_checked(self, script: str) -> str:
        """Runs a script in which every command must succeed, and returns its output."""
        result = self.run("set -e\n" + script)
        if result.status != 0:
            raise GuestError(f"this script failed in the guest:\n{script}\n{result.output}")
        return result.output


class Guest:
    """A virtual machine whose disks last from one boot to the next."""

    def __init__(self, name: str, log: TextIO) -> None:
        self.name = name
        self.log = log
        self.terminals: list[Terminal] = []
        self.qemu: subprocess.Popen[bytes] | None = None

    def disk_image(self, disk: str) -> Path:
        """This guest's own copy of a disk."""
        return VM_DIR / f"{self.name}.{disk}.img"

    def qemu_command(self) -> list[str]:
        """The command that runs this guest, with its terminals as serial ports 1 and 2."""
        # setpriv has the kernel end qemu if this script is killed.
        command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64"]
        command += ["-accel", "tcg", "-smp", "1", "-m", "1024"]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]
        command += ["-kernel", f"{VM_DIR}/vmlinuz", "-append", KERNEL_ARGUMENTS]
        command += ["-serial", f"file:{VM_DIR}/{self.name}.console.log"]
        for port, terminal in enumerate(self.terminals, start=1):
            command += ["-chardev", f"socket,id=port{port},fd={terminal.qemu_end.fileno()}"]
            command += ["-serial", f"chardev:port{port}"]
        for disk in DISKS:
            command += ["-drive", f"file={self.disk_image(disk)},format=raw,if=none,id={disk}"]
            command += ["-device", f"nvme,drive={disk},serial={disk}"]
        return command

    def start(self) -> None:
        """Boots, and waits for systemd to finish starting."""
        for _ in range(BOOT_ATTEMPTS):
            root = self.power_on()
            if select.select([root.our_end], [], [], MAX_BOOT_SILENCE)[0]:
                root.prepare_shell()
                root.run("systemctl is-system-running --wait")
                return
            print(f"{self.name} did not boot, and is switched off", flush=True)
            self.cut_power()
        raise GuestError(f"{self.name} did not boot in {BOOT_ATTEMPTS} attempts")

    def power_on(self) -> Terminal:
        """Starts qemu, and returns the port that will have root's shell."""
        root = Terminal(self.log)
        user = Terminal(self.log)
        self.terminals = [root, user]
        self.qemu = subprocess.Popen(
            self.qemu_command(),
            stdin=subprocess.DEVNULL,
            pass_fds=[root.qemu_end.fileno(), user.qemu_end.fileno()],
        )
        root.qemu_end.close()
        user.qemu_end.close()
        return root

    def boot(self) -> Terminal:
        """Boots, and returns a shell of the user `dev`."""
        self.start()
        self.terminals[1].log_in()
        return self.terminals[1]

    def reboot(self) -> None:
        """Shuts down cleanly, and starts again with nobody logged in."""
        self.terminals[0].send("systemctl reboot")
        if self.qemu:
            self.qemu.wait(MAX_SILENCE)
        self.start()

    def cut_power(self) -> None:
        """Kills qemu, if it is running."""
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()


@contextlib.contextmanager
def fresh_guest(name: str) -> Iterator[Guest]:
    """A guest with new copies of the disks. They and its logs stay in VM_DIR, under its name."""
    if not (VM_DIR / "data.img").exists():
        sys.exit(f"There is no guest in {VM_DIR}. Run: scripts/vm/build.sh BIN_DIR")
    with open(VM_DIR / f"{name}.serial.log", "w", buffering=1) as log:
        guest = Guest(name, log)
        for disk in DISKS:
            original = VM_DIR / f"{disk}.img"
            subprocess.run(["cp", "--sparse=always", original, guest.disk_image(disk)], check=True)
        try:
            yield guest
        finally:
            guest.cut_power()
