"""Every test gets a throwaway home, and can reach nothing of this machine's."""

import compileall
import math
import os
import signal
import subprocess
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from helpers import expired_task, small_disk
from hygiene_tui.core.tools.agents import AGENT_FOLDER_VARIABLES, AGENT_MARKERS
from hygiene_tui.core.tools.table import CACHE_VARIABLES
from hygiene_tui.system.git import runner
from hygiene_tui.system.references import pythons
from packages import serving

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

AGENT_VARIABLES = {*AGENT_FOLDER_VARIABLES, *AGENT_MARKERS, "CLAUDE_ENV_FILE"}
PYTHON_VARIABLES = set(pythons.VARIABLES)
OTHERS = (
    "GIT_",
    "UV_",
    "PIP_",
    "npm_config_",
    "NPM_CONFIG_",
    "pnpm_config_",
    "PNPM_",
    "YARN_",
    "BUN_",
    "POETRY_",
    "TOX_",
    "NOX_",
    "VIRTUAL_ENV",
    "CONDA",
    "PIXI_",
    "RATTLER_",
    "DOCKER_",
    "CONTAINER",
    "HYGIENE_",
    "XDG_",
    "DBUS_",
    "DISPLAY",
    "WAYLAND_",
    "NO_COLOR",
    "TEXTUAL_THEME",
    "COLORFGBG",
)
INSIDE = "TESTS_IN_PRIVATE_MOUNTS"


@pytest.fixture
def tmp_path(tmp_path, request):
    """With `mounts(own_disk=True)` it is a small disk, where no other process writes or moves df."""
    marker = request.node.get_closest_marker("mounts")
    if marker and marker.kwargs.get("own_disk") and os.environ.get(INSIDE):
        small_disk(tmp_path, "300m")
    return tmp_path


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name in AGENT_VARIABLES | CACHE_VARIABLES | PYTHON_VARIABLES or name.startswith(OTHERS):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    folders = {
        "HOME": home,
        "TMPDIR": tmp_path / "tmp",
        "XDG_CONFIG_HOME": home / ".config",
        "XDG_STATE_HOME": home / ".local/state",
        "XDG_DATA_HOME": home / ".local/share",
        "XDG_CACHE_HOME": home / ".cache",
        "XDG_RUNTIME_DIR": tmp_path / "run",
    }
    for name, folder in folders.items():
        folder.mkdir(parents=True)
        monkeypatch.setenv(name, str(folder))
    # A crontab, systemd and the desktop belong to the user, whatever HOME says.
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("crontab", "systemctl", "launchctl", "notify-send", "osascript"):
        (programs / name).write_text(
            "#!/bin/sh\necho 'no crontab, nor anything else, in tests' >&2\nexit 1\n"
        )
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")  # unset, it means the machine's own
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(runner, "_last_hang", -math.inf)  # or one test's hung git hurries the next test's
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def root(tmp_path):
    """A root with a control in it: a cleaner that keeps everything must not pass."""
    expired_task(tmp_path / "root/control")
    return tmp_path / "root"


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Every package manager installs from here, whether the test or the product runs it."""
    with serving() as registry:
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")  # a stand-in still comes first
        for name, value in registry.env.items():
            monkeypatch.setenv(name, value)
        yield registry


@pytest.fixture
def spawn():
    """Start a process, wait for its first line, and end it with the test."""
    started = []

    def start(*command, ready=True, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True} | options
        started.append(subprocess.Popen([str(word) for word in command], text=True, **options))
        if ready:
            started[-1].said = started[-1].stdout.readline().strip()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()


def pytest_configure(config):
    # Where PYTHONDONTWRITEBYTECODE is set, every command that a test starts would compile it all again.
    compileall.compile_dir(config.rootpath / "hygiene_tui", quiet=1)
    # Under nohup or `&` these are ignored, and our children would inherit that. A handler is not inherited.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.addinivalue_line("markers", "mounts(own_disk=False): runs in a private mount namespace")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test that mounts runs again, alone, where its mounts vanish with it."""
    if not pyfuncitem.get_closest_marker("mounts") or os.environ.get(INSIDE):
        return None
    unshare = [
        "unshare",
        "--mount",
        "--propagation",
        "private",
        *(["--map-root-user"] if os.geteuid() else []),
    ]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("a private mount namespace is not permitted here")
    base = pyfuncitem.funcargs["tmp_path"] / "in"
    command = [
        *unshare,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={base}",
        pyfuncitem.nodeid,
    ]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {
        INSIDE: "1"
    }
    inner = subprocess.run(
        command, cwd=pyfuncitem.config.rootpath, env=env, capture_output=True, text=True, timeout=300
    )
    if inner.returncode:
        pytest.fail(inner.stdout + inner.stderr, pytrace=False)
    if "SKIPPED" in inner.stdout:
        pytest.skip(inner.stdout.partition("SKIPPED")[2].splitlines()[0].partition(": ")[2])
    return True
