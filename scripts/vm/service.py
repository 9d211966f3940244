#!/usr/bin/env python3
"""Tries ckptd as a service of a real `systemd --user`, through logins, logouts and two reboots.

A step passes if its last command succeeds. The exit status is 1 if any step fails.
"""

import sys
import time

sys.dont_write_bytecode = True

from vm import Guest, Terminal, fresh_guest

HELPERS = r"""
mk() { git init -q $1 && echo one >$1/a && git -C $1 add a && git -C $1 commit -qm first; }
pid() { pgrep -u dev -x ckptd; }
served() { grep ckptd.service /proc/$(pid)/cgroup; }
soon() { for _ in $(seq ${2:-30}); do eval "$1" && return; sleep 1; done; false; }
saves() { grep -c "auto.* in $1:" /home/dev/.local/state/ckpt/ckptd.log; }
notices() {
  sleep 8; repo=$1 old=$(saves $1); echo $RANDOM >$1/a; soon '[ $(saves $repo) -gt $old ]'
}
cd /home/dev/p 2>/dev/null"""


class Trial:
    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.steps = 0
        self.failed: list[str] = []

    @property
    def root(self) -> Terminal:
        return self.guest.terminals[0]

    @property
    def user(self) -> Terminal:
        return self.guest.terminals[1]

    def step(self, name: str, script: str, as_root: bool = False) -> None:
        began = time.monotonic()
        status, output = (self.root if as_root else self.user).run(script)
        self.steps += 1
        print(f"{'FAIL' if status else 'ok  '} {name} ({time.monotonic() - began:.0f} s)")
        if status:
            self.failed.append(name)
            print("".join(f"       {line}\n" for line in output.splitlines()), end="")
        sys.stdout.flush()

    def log_in(self) -> None:
        self.user.log_in()
        self.user.send(HELPERS)

    def reboot_after_edit(self, word: str) -> None:
        """Only a save at shutdown can hold the edit: it never settles, and is then overwritten."""
        settings = r'[triggers]\nsettle="10m"\nsettle_max="10m"\n'
        self.user.run(f"printf '{settings}' >~/.config/ckpt/config.toml; sleep 3")
        self.user.run(f"echo {word} | tee a /data/p/a")
        self.guest.reboot()
        self.root.send(HELPERS)
        self.root.run("echo later | tee /home/dev/p/a /data/p/a")
        self.root.run("rm /home/dev/.config/ckpt/config.toml")


def daily_use(trial: Trial) -> None:
    step = trial.step
    trial.user.send("mkdir -p ~/.config/ckpt; mk ~/p; cd ~/p")
    step("first start, by hand", "ckptctl watch")
    step(
        "install takes over",
        """echo pending >a
        ckptctl service install && served && ckptctl cat latest a | grep pending""",
    )
    step("status and doctor", "ckptctl service status && ckptctl doctor")
    step(
        "kill -9, and it is back",
        """old=$(pid); kill -9 $old
        soon '[ ! -e /proc/$old ] && served 2>/dev/null' && ckptctl daemon status""",
    )
    step("daemon stop", "ckptctl daemon stop; sleep 2; ckptctl service status; ! pid")
    step("list starts the unit", "ckptctl list && served")
    step("daemon restart", "ckptctl daemon restart && served")
    step("journal", "journalctl --user -u ckptd -o cat | grep .")
    for repo in "/tmp/p", "/srv/dev/p", "/data/p":
        step(
            f"restore in {repo}",
            f"""mk {repo}; cd {repo}; ckptctl save good; echo bad >a; git add a
            ckptctl restore -y good && served && [ -z "$(git status -s)" ]""",
        )


def under_sudo(trial: Trial) -> None:
    step = trial.step
    step(
        "sudo save",
        """sudo ckptctl list; sudo ckptctl save mine; echo two >a; git add a
        ps -o user,pid,cmd -C ckptd""",
    )
    step(
        "sudo restore leaves no file of root's",
        "sudo ckptctl restore -y mine; ! find . -user root -ls | grep .",
    )
    step(
        "sudo service install",
        """sudo ckptctl service install; echo exit $?; sudo ckptctl service uninstall
        sudo ckptctl daemon stop; sudo chown -R dev: .""",
    )
    step(
        "sudo -E leaves no file of root's",
        """sudo -E ckptctl list; ckptctl daemon stop; sudo -E ckptctl list -n1
        ckptctl list -n1; sudo -E ckptctl daemon stop; ckptctl list -n1
        ! find ~ -user root -ls | grep .""",
    )
    trial.user.run("sudo chown -R dev: ~; systemctl --user reset-failed; ckptctl daemon start")


def logins(trial: Trial) -> None:
    step = trial.step
    trial.user.send("exit")
    step("it stops at logout", "soon '! pid >/dev/null' 60", as_root=True)
    trial.log_in()
    step("it watches again at login", "soon served && notices ~/p")

    trial.user.send("exit")
    step(
        "a command outside any login, as from cron",
        """soon '! pid >/dev/null' 60; sleep 3
        systemd-run -q --uid=dev -p Type=oneshot -p RemainAfterExit=yes ckptctl -C /home/dev/p list
        cat /proc/$(pid)/cgroup""",
        as_root=True,
    )
    trial.log_in()
    step("the unit takes over from that daemon", "soon served 15 && ckptctl doctor")
    step("daemon restart hands it over", "ckptctl daemon restart; served")
    trial.user.run("served || { systemctl --user reset-failed; ckptctl service install; }")


def reboots(trial: Trial) -> None:
    step = trial.step
    both_hold = "ckptctl log a -p | grep -x +{0} && ckptctl -C /data/p log a -p | grep -x +{0}"
    trial.reboot_after_edit("plain")
    step("reboot without linger: no daemon before login", "! pid", as_root=True)
    trial.log_in()
    step(
        "the last edits were saved", "soon served && ckptctl status && " + both_hold.format("plain")
    )

    trial.user.run("sudo loginctl enable-linger dev")
    trial.reboot_after_edit("linger")
    step(
        "reboot with linger: it watches before login",
        "soon served 60 && notices /data/p",
        as_root=True,
    )
    trial.log_in()
    step("the last edits were saved", both_hold.format("linger"))


def many_repos(trial: Trial) -> None:
    trial.step(
        "135 repos, where a user has 128 inotify instances",
        """ckptctl daemon stop
        for n in $(seq 135); do mkdir -p ~/many/$n; echo $n >~/many/$n/a; done
        ckptd $(printf -- '--watch %s ' ~/many/*) >~/many.log 2>&1 &
        soon '[ $(grep -c "watching .*many" ~/many.log) = 135 ]' 120
        ckptctl daemon restart && served && echo new >~/many/99/a && ckptctl -C ~/many/99 save &&
        ckptctl -C ~/many/99 cat latest a | grep new &&
        [ $(ls -l /proc/$(pid)/fd | grep -c inotify) -le 4 ]""",
    )
    trial.step("other programs can still use inotify", "! timeout 5 tail -f a 2>&1 | grep inotify")


def mirror(trial: Trial) -> None:
    trial.step(
        "mirror init starts a timer",
        """CKPT_MIRROR_PASSPHRASE=trial ckptctl mirror init file:///data/p.mirror &&
        systemctl --user is-active ckpt-mirror.timer""",
    )
    trial.step(
        "the timer's unit pushes",
        "systemctl --user start ckpt-mirror && ckptctl status | grep 'the last push was'",
    )


def removal(trial: Trial) -> None:
    trial.user.run("ckptctl service install --dry-run >~/unit")
    is_gone = "! pid && ! find ~/.config/systemd -name 'ckpt*' | grep ."
    trial.step("uninstall", f"ckptctl service uninstall; {is_gone}")
    trial.step(
        "a package's unit counts as installed",
        """sudo cp ~/unit /usr/lib/systemd/user/ckptd.service; systemctl --user daemon-reload
        ckptctl service status | grep 'not installed' && systemctl --user enable --now ckptd &&
        ckptctl service status | grep '/usr/lib/.*, and active' &&
        ckptctl doctor | grep 'installed and active' && ckptctl daemon restart && served""",
    )
    trial.step("uninstall disables that unit", f"ckptctl service uninstall; {is_gone}")


def main() -> None:
    with fresh_guest("service") as guest:
        guest.start()
        trial = Trial(guest)
        trial.root.send(HELPERS)
        trial.log_in()
        for part in daily_use, under_sudo, logins, reboots, mirror, many_repos, removal:
            part(trial)
    print(f"figure: {trial.steps - len(trial.failed)} of {trial.steps} steps under systemd pass")
    sys.exit(bool(trial.failed))


if __name__ == "__main__":
    main()
