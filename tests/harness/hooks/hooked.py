"""A stand-in agent that runs the hooks which `hygiene hook install` wrote, as Claude Code does."""

import json
import os
import shlex
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil

from helpers import open_context
from hygiene_tui.actions import shortcut
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.scan import with_sessions
from hygiene_tui.harness.hooks import install
from hygiene_tui.store.runs import RunRecords

LOOP = """
import json, subprocess, sys
print("ready", flush=True)
for line in sys.stdin:
    command, given, env = json.loads(line)
    done = subprocess.run(["sh", "-c", command], input=given, env=env, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
SERVER = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); time.sleep(300)"
ID_VARIABLES = {"claude": "CLAUDE_CODE_SESSION_ID", "codex": "CODEX_THREAD_ID", "gemini": "GEMINI_CLI"}


def records():
    return RunRecords(f"{os.environ['XDG_STATE_HOME']}/hygiene")


def sessions():
    with closing(open_context()) as context:
        return with_sessions(context, Snapshot(context.clock())).sessions


def remove_shortcuts():
    for run in records().sessions():
        shortcut.remove(run)


class Agent:
    def __init__(self, spawn, project, tool="claude", session_id=None, **flags):
        install.apply(install.installation(tool, **flags))
        self.hooks = json.loads(Path(install.hook_file(tool)).read_text())["hooks"]
        self.process = spawn(sys.executable, "-I", "-c", LOOP, cwd=project)
        self.tool, self.project, self.id = tool, project, session_id or os.urandom(8).hex()
        self.env_file = Path.home() / f"env-{self.process.pid}"
        self.left = []

    def shell(self, command, given="", **env):
        print(json.dumps([command, given, os.environ | env]), file=self.process.stdin, flush=True)
        return tuple(json.loads(self.process.stdout.readline()))

    def hook(self, event, **more):
        given = json.dumps(
            {"session_id": self.id, "cwd": str(self.project), "hook_event_name": event, **more}
        )
        command = self.hooks[event][0]["hooks"][0]["command"]
        return self.shell(command, given, CLAUDE_ENV_FILE=str(self.env_file))

    def start(self):
        """Return what the model is told."""
        status, out, errors = self.hook("SessionStart")
        assert (status, errors) == (0, "")
        return json.loads(out)["hookSpecificOutput"]["additionalContext"]

    def leave(self, *command, marked=True):
        """Start an orphan, and return its pid."""
        env = {ID_VARIABLES[self.tool]: "1" if self.tool == "gemini" else self.id} if marked else {}
        line = f"{shlex.join(map(str, command))} </dev/null >/dev/null 2>&1 & echo $!"
        self.left.append(psutil.Process(int(self.shell(line, **env)[1])))
        return self.left[-1].pid

    def kill(self):
        self.process.kill()
        self.process.wait()

    def clean_up(self):
        self.kill()
        for process in self.left:
            with suppress(psutil.Error):
                for member in (*process.children(recursive=True), process):
                    member.kill()

    @property
    def run(self):
        return next(run for run in records().sessions() if run.wrapper.pid == self.process.pid)

    @property
    def shown(self):
        return next(
            (session for session in sessions() if session.run and session.run.id == self.run.id), None
        )
