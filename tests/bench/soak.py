"""Twelve stand-in agents work on a small ext4 disk, with the guard and the brake, and then without.

Each task is a real `git worktree add`, `npm ci` and `cargo build`. It needs root, for a private mount.
"""

import json
import os
import pwd
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from reclaim import living_in

from helpers import HYGIENE, MB, commit, configure, du, free, git, repository, write
from packages import serving

AGENTS, SECONDS, DISK = 12, int(os.environ.get("SOAK_SECONDS", 600)), 1500 * MB
TASK_EVERY, GUARD_EVERY = 27, 5  # seconds
SOURCES = {
    ".gitignore": "node_modules\ntarget\n",
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": "static DATA: [u8; 9_000_000] = [1; 9_000_000];\n"
    "fn main() { std::hint::black_box(&DATA); }\n",
}


class Soak:
    def __init__(self, home, registry, is_guarded):
        self.home, self.registry, self.is_guarded = home, registry, is_guarded
        self.main, self.ends = home / "code/app", time.monotonic() + SECONDS
        self.counts, self.finished, self.planted, self.branches = Counter(), Counter(), [], []
        self.least_free, self.git_lock = DISK, threading.Lock()

    def set_up(self):
        self.registry.install("npm", self.main, self.registry.add_npm("appdeps", 30 * MB))
        manifests = {name: (self.main / name).read_text() for name in ("package.json", "package-lock.json")}
        repository(self.main, **SOURCES, **manifests)
        subprocess.run(["cargo", "generate-lockfile", "-q", "--offline"], cwd=self.main, check=True)
        commit(self.main, {"Cargo.lock": (self.main / "Cargo.lock").read_text()})
        (self.home / "agent-output").mkdir()
        guard = '[guard]\nreclaim = true\nmin_idle = "10s"\n' * self.is_guarded
        configure(
            f"[alert]\ndesktop = false\n{guard}",
            self.home / ".config/hygiene/config.toml",
            tasks=self.home / "agent-output",
        )

    def when_allowed(self, agent, command):
        """Ask the brake, as an agent tool does, and wait while it refuses."""
        given = json.dumps(
            {"session_id": f"agent-{agent}", "cwd": str(self.home), "tool_input": {"command": command}}
        )
        ask = [*HYGIENE, "hook", "event", "claude", "command", "--brake"]
        while self.is_guarded and subprocess.run(ask, input=given, text=True, capture_output=True).returncode:
            self.counts["refused"] += 1
            if time.monotonic() > self.ends:
                raise TimeoutError
            time.sleep(2)

    def task(self, agent, number):
        name = f"agent-{agent}-{number}"
        tree = self.home / "agent-output" / name / "app"
        self.when_allowed(agent, "git worktree add")
        with self.git_lock:
            git(self.main, "worktree", "add", "-b", name, tree, days=0)
        shell = subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tree)  # an agent stands in its worktree
        try:
            self.when_allowed(agent, "npm ci")
            self.registry.install("npm", tree)
            self.when_allowed(agent, "cargo build")
            subprocess.run(["cargo", "build", "-q", "--offline"], cwd=tree, check=True, capture_output=True)
            self.counts["written"] += du(tree)
            commit(tree, {"answer.txt": name}, days=0)
            self.branches.append(name)
            self.planted.append(write(tree.parent / "report.md", name))
            if number == 1 and agent < 6:  # work that exists nowhere else
                self.planted.append(
                    write(tree / ("plan.md", "node_modules/notes", "target/notes")[agent % 3], name)
                )
        finally:
            shell.communicate()

    def agent(self, agent):
        due = time.monotonic() + agent * TASK_EVERY / AGENTS
        for number in count():
            time.sleep(max(0, min(due, self.ends) - time.monotonic()))
            if time.monotonic() >= self.ends or self.counts["failed"]:
                return
            due += TASK_EVERY
            try:
                self.task(agent, number)
                self.finished[agent] += 1
            except TimeoutError:
                return
            except (OSError, AssertionError, subprocess.CalledProcessError) as error:
                self.counts["failed"] += 1
                self.failure = f"{type(error).__name__} with {free(self.home) / MB:.0f} MB free"

    def guard(self):
        while time.monotonic() < self.ends and not self.counts["failed"]:
            subprocess.run([*HYGIENE, "alert"], capture_output=True)
            time.sleep(GUARD_EVERY)

    def run(self):
        started = time.monotonic()
        threads = [threading.Thread(target=self.agent, args=[number]) for number in range(AGENTS)]
        for thread in (*threads, timer := threading.Thread(target=self.guard)):
            thread.start()
        while any(thread.is_alive() for thread in (*threads, timer)):
            self.least_free = min(self.least_free, free(self.home))
            time.sleep(0.1)
        lost = sum(not path.exists() for path in self.planted)
        lost += sum(
            git(self.main, "show", f"{branch}:answer.txt", check=False) != branch for branch in self.branches
        )
        counts, tasks = self.counts, [self.finished[number] for number in range(AGENTS)]
        print(
            f"{time.monotonic() - started:.0f} s, {counts['written'] / DISK:.1f}x the disk written,"
            f" {counts['failed']} tasks failed{f' ({self.failure})' if counts['failed'] else ''},"
            f" least free {self.least_free / MB:.0f} MB, {counts['refused']} refusals,"
            f" {lost} of {len(self.planted) + len(self.branches)} pieces of work lost,"
            f" {min(tasks)} to {max(tasks)} tasks an agent"
        )


def soak(top):
    top.mkdir(parents=True, exist_ok=True)
    for mode in ("with", "without"):
        command = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        done = subprocess.run(
            [*command, sys.executable, __file__, top, mode], stdout=subprocess.PIPE, text=True
        )
        yield f"soak, {mode} the guard and the brake", done.stdout.strip() or "did not run"


def main(top, mode):
    image, disk = write(top / "soak.img", ""), top / "soak"
    os.truncate(image, DISK)
    disk.mkdir(exist_ok=True)
    subprocess.run(["mkfs.ext4", "-q", "-m0", image], check=True)
    subprocess.run(["mount", "-o", "loop", image, disk], check=True)
    image.unlink()
    toolchain = os.path.expanduser(f"~{pwd.getpwuid(os.getuid()).pw_name}/.rustup")
    with living_in(disk), serving() as registry:
        os.environ["RUSTUP_HOME"] = toolchain
        trial = Soak(disk / "home", registry, mode == "with")
        trial.set_up()
        trial.run()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
