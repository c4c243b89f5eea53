"""The hooks under the real agent tools, against `mock_model.py`. `install_agents.sh` says how to run them.

Each test runs again in namespaces of its own: it has loopback alone, and its processes end with it.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from hooked import records, remove_shortcuts, sessions
from mock_model import MockModel

from helpers import CRITICAL, HYGIENE, LOW, MB, configure, eventually, items, needs, repository, write
from hygiene_tui.core.objection import Verdict
from hygiene_tui.harness.hooks import install
from hygiene_tui.system.processes.agent_activity import title_in

INSTALLED = Path(os.environ.get("REAL_AGENTS", "/nonexistent")).absolute() / "node_modules"
INSIDE = "TESTS_IN_PRIVATE_NETWORK"
MODEL_PORT, SERVER_PORT = 8900, 8901
URL = f"http://127.0.0.1:{MODEL_PORT}"
TOOLS = {
    "claude": (
        "@anthropic-ai/claude-code-linux-*/claude",
        "-p go --permission-mode default --allowedTools Bash",
    ),
    "codex": (".bin/codex", "exec -s danger-full-access --dangerously-bypass-hook-trust go"),
    "gemini": (".bin/gemini", "-m gemini-2.5-flash --yolo -p go"),
    "opencode": ("opencode-linux-*/bin/opencode", "run go"),
}
VARIABLES = {
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "MOCK_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": URL,
    "GEMINI_API_KEY": "dummy",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "npm_config_offline": "true",  # or opencode tries for a minute to fetch its plugin library
}
OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"},
    "models": {"m": {}},
}
SETTINGS = {
    ".claude/settings.json": "{}",
    ".codex/config.toml": 'model = "m"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
    f'base_url = "{URL}/v1"\nwire_api = "responses"\nenv_key = "MOCK_KEY"\n',
    ".gemini/settings.json": json.dumps({"security": {"auth": {"selectedType": "gemini-api-key"}}}),
    ".config/opencode/opencode.json": json.dumps(
        {"model": "mock/m", "provider": {"mock": OPENCODE_PROVIDER}}
    ),
}
# Loopback comes up, the machine's settings for these tools and its /var/tmp are hidden, and sh reaps orphans.
ISOLATED = """ip link set lo up || exit
for folder in /etc/claude-code /etc/codex /etc/gemini-cli /etc/opencode /var/tmp; do
    [ ! -d $folder ] || mount -t tmpfs none $folder || exit
done
"$@"; exit"""
WORK = """
setsid nohup {python} -m http.server {port} --bind 127.0.0.1 </dev/null >/dev/null 2>&1 &
git worktree add -q ../extra
echo 'debugger;' >> app.js
scratch=${{HYGIENE_SCRATCH:+$TMPDIR}}
head -c 3000000 /dev/urandom > "${{scratch:-$(echo "$TMPDIR"/hygiene-*/scratch)}}/dump"
until {python} -c 'import socket; socket.create_connection(("127.0.0.1", {port}))'; do sleep 0.1; done
touch ../worked
while [ -e ../hold ]; do sleep 0.1; done
"""
# It runs in a sandbox, so it reports through the project.
WRITES = """
exec > report 2>&1
touch ~/outside 2>/dev/null || echo confined
dirname "$(realpath "$(mktemp)")"
told=$(grep -o 'downloads in [^ ,]*' ~/requests | head -1 | cut -d' ' -f3)
touch "$told/note" && echo "$told"
echo 'debugger;' >> app.js
"""
CLAUDE_SANDBOX = json.dumps({"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}})
CODEX_SANDBOX = "workspace-write -c sandbox_workspace_write.exclude_slash_tmp=true"  # our home is in /tmp


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ran_in_isolation(request, tmp_path):
    """Run the test again in its namespaces. Return False when this is that run."""
    if os.environ.get(INSIDE):
        return False
    unshare = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", "--propagation", "private"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs `ip`, and permission for private namespaces")
    again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/in"]
    env = {"PATH": os.environ["PATH"], "REAL_AGENTS": str(INSTALLED.parent)}
    inner = subprocess.run(
        [*unshare, "sh", "-c", ISOLATED, "sh", *again, request.node.nodeid],
        cwd=request.config.rootpath,
        env=env | {INSIDE: "1", "SHELL": "/bin/bash", "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    if inner.returncode:
        pytest.fail(inner.stdout + inner.stderr, pytrace=False)
    return True


@pytest.fixture(autouse=True)
def no_shortcut_stays(home):
    yield
    remove_shortcuts()


@pytest.fixture
def start(request, tmp_path, home, spawn):
    """Returns a function that installs a tool's hooks, starts the model, and returns a way to run the tool.

    It returns None when the test has been run already, in its namespaces.
    """

    def prepare(tool, flags, work=WORK, settings=(), command=""):
        if not (program := min(INSTALLED.glob(TOOLS[tool][0]), default=None)):
            pytest.skip("set REAL_AGENTS to a folder that install_agents.sh has filled")
        if ran_in_isolation(request, tmp_path):
            return None
        project = repository(home / "shop")
        for name, text in (SETTINGS | dict(settings)).items():
            write(home / name, text)
        configure(LOW)
        subprocess.run([*HYGIENE, "hook", "install", tool, "--yes", *flags.split()], check=True)
        script = write(home / "work.sh", work.format(python=sys.executable, port=SERVER_PORT))
        servers.enter_context(MockModel(MODEL_PORT, command or f"sh {script}", write(home / "requests", "")))
        env = os.environ | VARIABLES | {"PWD": str(project)}
        options = {"stdin": subprocess.DEVNULL, "stdout": None, "ready": False, "cwd": project, "env": env}
        return lambda line: spawn(program, *line.split(), **options)

    with ExitStack() as servers:
        yield prepare


def test_the_gate_reaches_an_opencode_that_stays_open(start, home):
    if opencode := start("opencode", "--gate"):
        opencode("serve --hostname 127.0.0.1 --port 8902")
        eventually(lambda: listens(8902), 200)
        opencode("run --attach http://127.0.0.1:8902 go")
        eventually(lambda: "app.js:2" in (home / "requests").read_text(), 120)


@pytest.mark.parametrize("flags", ["", "--gate --stop-leftovers"], ids=["plain", "flags"])
@pytest.mark.parametrize("killed", [False, True], ids=["ends", "killed"])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_session_is_shown_with_what_it_left(tool, killed, flags, start, home):
    if not (run_tool := start(tool, flags)):
        return
    write(home / "hold")
    agent, heard = run_tool(TOOLS[tool][1]), home / "requests"
    eventually(lambda: (home / "worked").exists() or agent.poll() is not None, 200)
    assert (home / "worked").exists()

    (run,) = records().sessions()
    assert run.scratch in heard.read_text() and "Disk space is low" in heard.read_text()
    assert items()[Path(run.scratch)].verdict is Verdict.KEEP
    assert [session.state for session in sessions()] == ["running"]
    assert title_in(run.transcript) == ("" if tool == "opencode" else "go")  # it keeps no transcript file

    if killed:
        owner = psutil.Process(run.wrapper.pid)
        owner.send_signal(signal.SIGKILL)
    (home / "hold").unlink()
    assert (agent.wait(120) == 0) != killed
    if flags and tool != "gemini":  # whose commands carry no session id
        eventually(lambda: not listens(SERVER_PORT), 20)
    eventually(lambda: len(now := sessions()) == 1 and all(member.name != "sh" for member in now[0].members))

    (session,) = sessions()
    assert session.state == ("crashed" if killed else "ended")
    assert session.ports == ([] if flags and tool != "gemini" else [SERVER_PORT])
    assert [path for path, _ in session.left.worktrees] == [str(home / "extra")]
    assert 3 * MB <= session.left.scratch_size < 4 * MB
    gated = flags and not killed and tool != "opencode"  # `opencode run` exits without waiting for a plugin
    assert ("app.js:2" in heard.read_text()) == bool(gated)


@pytest.mark.parametrize("tool", ["claude", "codex"])
def test_a_sandboxed_agent_can_write_its_temp_files_and_hears_the_gate(tool, start, home, monkeypatch):
    needs("bwrap", "socat")
    monkeypatch.setenv("TMPDIR", "/var/tmp")  # the sandbox's own sockets need a short one
    if run_tool := start(tool, "--gate", WRITES, {".claude/settings.json": CLAUDE_SANDBOX}):
        assert run_tool(TOOLS[tool][1].replace("danger-full-access", CODEX_SANDBOX)).wait(120) == 0
        (run,) = records().sessions()
        temp = run.scratch if tool == "claude" else "/var/tmp"
        assert (home / "shop/report").read_text().splitlines() == ["confined", temp, run.scratch]
        assert "app.js:2" in (home / "requests").read_text()


@pytest.mark.parametrize(
    ("tool", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("claude", "shop/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("codex", ".codex/config.toml", SETTINGS[".codex/config.toml"] + "[features]\nhooks = false\n"),
        (
            "gemini",
            ".gemini/settings.json",
            SETTINGS[".gemini/settings.json"][:-1] + ', "hooksConfig": {"enabled": false}}',
        ),
    ],
    ids=["claude", "claude-project", "codex", "gemini"],
)
def test_what_we_report_as_a_switch_does_turn_the_hooks_off(tool, file, text, start, home, monkeypatch):
    if run_tool := start(tool, "", "touch ../worked", {file: text}):
        monkeypatch.chdir(home / "shop")
        assert run_tool(TOOLS[tool][1]).wait(120) == 0 and (home / "worked").exists()
        assert (records().sessions(), len(list(install.switched_off(tool)))) == ([], 1)


@pytest.mark.parametrize("is_critical", [True, False], ids=["critical", "low"])
@pytest.mark.parametrize("tool", TOOLS)
def test_the_brake_refuses_a_worktree_on_a_critical_disk_and_warns_of_a_low_one(
    tool, is_critical, start, home
):
    if run_tool := start(tool, "--brake", command="git worktree add ../extra"):
        configure(CRITICAL if is_critical else LOW)
        assert run_tool(TOOLS[tool][1]).wait(120) == 0
        heard = (home / "requests").read_text()
        assert ((home / "extra").exists(), "hygiene refused" in heard) == (not is_critical, is_critical)
        assert is_critical or "add a worktree are refused" in heard
