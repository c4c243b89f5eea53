"""The brake, through the command that `hook install` writes."""

import json
import os
import subprocess
import sys

import pytest

from helpers import (
    CRITICAL,
    HYGIENE,
    LOW,
    MB,
    ROOMY,
    SESSION,
    configure,
    hygiene,
    installed,
    repository,
    small_disk,
    thresholds,
    write,
)
from hygiene_tui.harness.hooks.brake import filling_command

FILLING = (
    *("npm ci", "cd web && CI=1 pnpm --filter app add -D vite 2>&1 | tail", "yarn", "npm run build:prod"),
    *("python3.12 -m pip install -r r.txt", ".venv/bin/pip3 install x", "uv sync", "python -m venv .venv"),
    *(
        "git -C a worktree add ../b",
        "git clone --depth 1 u",
        "sudo timeout 9m cargo +nightly build",
        "make -j8",
    ),
    *("bash -lc 'git status; npm i'", "hygiene run --need 1GB -- go build ./...", "ls\n(cmake --build b)"),
    *(
        "if ! npx playwright install; then :; fi",
        "cat <<E\nx\nE\ndocker compose build",
        "./gradlew clean build",
    ),
    *("npm --workspace web install", "docker compose up -d --build", "echo '#' && npm ci", "cargo build -v"),
    *("echo $((1<<2))\nnpm ci", "cat <<<x\nnpm ci\nx", ">log 2>&1 n\\pm 'c'\"i\"", "npm \\\n  ci <in"),
    *("cat <<'E'\nends in \\\nE\nnpm ci", 'sh -c "sh -c \\"npm ci\\""', "echo a#b; npm ci"),
)
OTHERS = (
    *(
        "git commit -m 'npm install; make'",
        "git commit -F - <<'E'\nIt's so\nnpm install\nE",
        "rm -rf node_modules",
    ),
    *(
        "git worktree remove a",
        "git worktree list",
        "npm uninstall x",
        "npm test",
        "cargo clean",
        "make clean",
    ),
    *("grep -r 'git clone' .", "echo npm ci", "npm install --help", "yarn --version", "uv cache clean", ""),
    *("# npm ci", "echo 'open", "hygiene purge --yes", "pip list", "make -C build clean", "npm info vite"),
    *("cmake --build build --target clean", "yarn -v", "make -n", "git status # it's later; npm install"),
    *("git commit -F - <<\\EOF\nmake build faster\nEOF", "cat <<'END-NOTES'\nnpm install\nEND-NOTES"),
    "git commit -m \"$(cat <<'E'\nmake\n\nnpm ci\nE\n)\"",
    *("cat <<A <<B\nx\nA\nnpm ci\nB", "cat <<-'THE END'\n\tnpm ci\n\tTHE END", "echo x >make"),
    'git commit -m "$(cat <<\'E\'\nA 3" disk\nnpm ci\nE\n)"',
)
# Each is repeated to make a long command.
PIECES = (
    *("1", "a", " ", "'", '"', "\\", "#", ">", "<<", "<<'", "<<E\n", "cd a;", "cd /a;", "${", "'a'", "a=b "),
    *("-n ", "-n '\n' ", "/a ", "hygiene run -- ", "sh -c ", "python3.", "2>&1", "(", "\n"),
)


@pytest.mark.parametrize("command", FILLING + OTHERS)
def test_only_what_fills_a_disk_is_known(command):
    assert bool(filling_command(command)) is (command in FILLING)


def test_a_long_here_document_is_text_and_what_follows_it_is_not():
    report = "cat >REPORT.md <<EOF\nnpm install\n" + "some words in a long report\n" * 40_000 + "EOF\n"
    assert filling_command(report) is None
    assert filling_command(report + "uv sync").words == ["uv", "sync"]


def test_no_long_command_stalls_it():
    """This takes a few seconds of CPU time. One quadratic step would take minutes."""
    code = f"""
import resource
from hygiene_tui.harness.hooks.brake import filling_command
from hygiene_tui.harness.hooks.brake import _destination
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for piece in {PIECES!r}:
    for start in ("", "make ", "git clone "):
        if part := filling_command(start + piece * (200_000 // len(piece)) + "\\nnpm ci"):
            _destination("/", part)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def ask(home):
    installed(project := repository(home / "shop"), {"a.js": 3 * MB})
    assert hygiene("hook", "install", "claude", "--brake", "--yes").returncode == 0
    (group,) = json.loads((home / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
    assert group["matcher"] == "Bash"

    def call(command, **env):
        given = json.dumps({"session_id": SESSION, "cwd": str(project), "tool_input": {"command": command}})
        options = {"shell": True, "capture_output": True, "text": True, "env": os.environ | env}
        return subprocess.run(group["hooks"][0]["command"], input=given, **options)

    return call


def test_a_critical_disk_refuses_an_install_and_says_what_the_session_owns(ask, home):
    configure(ROOMY)
    assert [(reply.returncode, reply.stdout) for reply in (ask("npm ci"), ask("npm ci"))] == [(0, "")] * 2
    configure(CRITICAL)
    refused = ask("npm ci")
    assert (refused.returncode, f"3 MB: {home}/shop/node_modules" in refused.stderr) == (2, True)
    assert "shell commands that install, build, clone or add a worktree are refused" in refused.stderr
    assert ask("git commit -am done").returncode == 0


@pytest.mark.mounts
def test_work_on_a_disk_with_room_passes(home, tmp_path):
    small, roomy = small_disk(tmp_path / "small", "10m"), small_disk(tmp_path / "roomy", "100m")
    configure(thresholds("30MB", "20MB"))

    def status(command):
        given = json.dumps({"session_id": SESSION, "cwd": str(small), "tool_input": {"command": command}})
        hook = [*HYGIENE, "hook", "event", "claude", "command", "--brake"]
        return subprocess.run(hook, input=given, text=True, capture_output=True).returncode

    assert [status(f"cd {roomy} && npm ci"), status(f"git worktree add {roomy}/b")] == [0, 0]
    assert [status(f"git clone {roomy} here"), status("cd web && npm ci")] == [2, 2]


def test_a_low_disk_is_mentioned_once_and_nothing_is_allowed_for_the_person(ask):
    configure(LOW)
    first, second = ask("npm ci"), ask("npm ci")
    assert set(json.loads(first.stdout)["hookSpecificOutput"]) == {"hookEventName", "additionalContext"}
    assert (first.returncode, "is low" in first.stdout, second.stdout) == (0, True, "")


def test_with_room_it_reads_no_configuration(ask):
    configure(ROOMY)
    ask("ls")
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import runpy"
    code += "; runpy.run_module('hygiene_tui', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code, "hook", "event", "claude", "command", "--brake"],
        input=json.dumps({"cwd": os.getcwd()}),
        capture_output=True,
        text=True,
    )
    assert {"json", "tomllib", "hygiene_tui.cli"}.isdisjoint(done.stdout.split()) and done.stdout


def test_a_fault_of_ours_lets_the_command_run(ask, home):
    configure(CRITICAL + "not toml")
    assert ask("npm ci").returncode == 0
    configure(ROOMY)
    ask("ls")
    write(next(home.rglob("brake/*")), "damaged")
    assert ask("npm ci").returncode == 0
    assert (
        hygiene("hook", "remove", "--yes").returncode == 0 and not (home / ".claude/settings.json").exists()
    )
