"""Real schedulers and servers, each in private mount, network and PID namespaces."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from helpers import DAY, HYGIENE, eventually, needs, write

DAEMONS = Path(sys.prefix, "daemons")
SYSTEMD = "/lib/systemd/systemd"
_UNSHARE = ("unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")


class Machine:
    def __init__(self, pid, folder):
        self._enter = ("nsenter", f"--target={pid}", "--mount", "--net", "--pid", "--")
        self.folder, self.started = folder, []

    def run(self, *command, check=True):
        done = subprocess.run(
            [*self._enter, *map(str, command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def hygiene(self, *arguments, check=True):
        return self.run(*HYGIENE, *arguments, check=check)

    def start(self, *command):
        with open(self.folder / "daemons.log", "a") as log:
            words = [*self._enter, *map(str, command)]
            self.started.append(subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def cover(self, path, folder=None):
        """Hide this machine's own folder or file behind an empty one, or behind `folder`."""
        if os.path.isdir(path):
            self.run("mount", *(("--bind", folder) if folder else ("-t", "tmpfs", "none")), path)
        elif os.path.exists(path):
            self.run("mount", "--bind", write(self.folder / "empty", ""), path)


@contextmanager
def machine(folder):
    """All that was started in it ends with its first process."""
    needs("unshare", "nsenter", "ip")
    if os.geteuid() or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this needs root, and private mount, network and PID namespaces")
    first = [*_UNSHARE, "sh", "-c", "echo; read never"]
    with subprocess.Popen(first, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        sandbox = Machine(psutil.Process(holder.pid).children()[0].pid, folder)
        try:
            sandbox.run("ip", "link", "set", "lo", "up")
            sandbox.cover("/run")
            sandbox.cover("/var/spool")
            yield sandbox
        finally:
            holder.stdin.close()
            for process in sandbox.started:
                process.wait(30)


def cron(sandbox):
    """Return a function that lets Monday 12:10 come, at which a guarded alert runs too."""
    clock = next(DAEMONS.glob("usr/lib/*/faketime/libfaketime.so.1"), None)
    if not (clock and (DAEMONS / "usr/sbin/cron").exists()):
        pytest.skip("cron and libfaketime are not unpacked; .ci/run does that")
    shutil.copy(DAEMONS / "usr/bin/crontab", sandbox.folder / "bin/crontab")
    rules = "".join(f"{part} required pam_permit.so\n" for part in ("auth", "account", "session"))
    sandbox.cover("/etc/pam.d", write(sandbox.folder / "pam/cron", rules).parent)
    sandbox.cover("/etc/cron.d")
    sandbox.cover("/etc/crontab")
    sandbox.run("mkdir", "-p", "-m", "1730", "/var/spool/cron/crontabs")
    monday = (f"LD_PRELOAD={clock}", "FAKETIME=@2024-01-01 12:09:59")
    return lambda: sandbox.start("env", "-i", *monday, DAEMONS / "usr/sbin/cron", "-f")


def systemd(sandbox):
    """Return a function that makes each timer catch up on a run that it has missed."""
    if not (os.path.exists(SYSTEMD) and (real := shutil.which("systemctl", path=os.defpath))):
        pytest.skip("systemd is not installed")
    (sandbox.folder / "bin/systemctl").unlink()
    (sandbox.folder / "bin/systemctl").symlink_to(real)
    for path in ("/sys/fs/cgroup", "/etc/systemd/user"):
        sandbox.cover(path)
    jobs = ("alert", "purge", "metrics")
    # It wants to have been booted, and a cgroup for each unit. Plain files will do.
    groups = ["", "init.scope", "app.slice", *(f"app.slice/hygiene-{job}.service" for job in jobs)]
    groups = [f"/sys/fs/cgroup/systemd/{name}" for name in groups]
    sandbox.run("mkdir", "-p", "/run/systemd/system", *groups)
    sandbox.run("touch", *(f"{group}/cgroup.procs" for group in groups))
    os.chmod(os.environ["XDG_RUNTIME_DIR"], 0o700)
    sandbox.start(
        "env",
        "-i",
        *(f"{name}={os.environ[name]}" for name in ("HOME", "XDG_RUNTIME_DIR")),
        SYSTEMD,
        "--user",
    )
    eventually(lambda: sandbox.run("systemctl", "--user", "show-environment", check=False))

    def fire():
        stamps = list(Path.home().glob(".local/share/systemd/timers/stamp-hygiene-*"))
        timers = [stamp.name.removeprefix("stamp-") for stamp in stamps]
        sandbox.run("systemctl", "--user", "stop", *timers)
        for stamp in stamps:
            os.utime(stamp, (time.time() - 9 * DAY,) * 2)
        sandbox.run("systemctl", "--user", "start", *timers)

    return fire
