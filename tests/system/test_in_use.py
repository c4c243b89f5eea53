"""What a process holds is kept, on the Linux route and on the portable one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from helpers import (
    MIB,
    age,
    as_json,
    eventually,
    expired_task,
    hygiene,
    is_running,
    items,
    layout,
    mount,
    needs,
    program,
    purge,
    python,
    small_disk,
    survives,
    write,
)
from hygiene_tui.core.facts.processes import paths_in_arguments
from hygiene_tui.core.objection import Code
from hygiene_tui.core.tools.agents import agent_of
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use, lsof
from hygiene_tui.system.processes.open_files import open_files
from hygiene_tui.system.processes.sessions import SessionMeter
from hygiene_tui.system.processes.writers import WriterMeter

# The path comes by the environment: as an argument it would be a hold of its own.
HOLDS = {
    "working folder": "os.chdir(os.path.dirname(path))",
    "open in": "file = open(path)",
    "mapped by": (
        "import ctypes; fd = os.open(path, 0); c = ctypes.CDLL(None)\n"
        "c.mmap(None, ctypes.c_size_t(1), 1, 1, fd, ctypes.c_long(0)); os.close(fd)"
    ),
    "a socket of": (
        "import socket; s = socket.socket(socket.AF_UNIX); s.bind(os.path.relpath(path + '.s')); s.listen()"
    ),
}


@pytest.fixture
def portable(monkeypatch):
    needs("lsof")
    monkeypatch.setattr(host, "LINUX", False)


@pytest.fixture(params=["linux", "portable"])
def route(request):
    if request.param == "portable":
        request.getfixturevalue("portable")


@pytest.fixture
def hold(spawn):
    def start(code, path):
        return spawn(*python(f"path = os.environ['HELD']\n{code}"), env=os.environ | {"HELD": str(path)})

    return start


@pytest.mark.parametrize("how", HOLDS)
def test_each_kind_of_hold_keeps_the_task(route, root, hold, how):
    task = expired_task(root / "task")
    process = hold(HOLDS[how], task / "report.md")
    assert how in items(age(root))[task / "node_modules"].reason
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"pid {process.pid}")


def test_a_running_program_keeps_the_task(route, root, spawn):
    task = expired_task(root / "task")
    shutil.copy("/bin/sh", task / "node_modules/sh")
    spawn("sh", "-c", "echo ready; read x", executable=age(task) / "node_modules/sh")
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming="the program of sh")


def test_odd_names_are_matched(route, root, hold):
    names = ["new\nline", "back\\nslash", "^A", "\x01\x7f", "café", os.fsdecode(b"\xff"), "a (deleted)", "b "]
    tasks = [expired_task(root / name) for name in names]
    hold("held = [os.open(f'{path}/{name}', 0) for name in os.listdir(path) if name != 'control']", root)
    assert list(purge(root)) == [root / "control/node_modules"]
    assert all((task / "node_modules").exists() for task in tasks)


def test_a_deleted_file_is_shown_and_holds_nothing(route, root, hold):
    file = write(expired_task(root / "task") / "huge.output", MIB)
    process = hold("file = open(path); os.unlink(path)", file)
    meter = WriterMeter()
    meter.sample(lambda path: path.startswith(str(root)))
    assert [(held.path, held.size, held.pid) for held in meter.held_open] == [(str(file), MIB, process.pid)]
    assert [held.size for held in open_files(lambda path: str(root) in path, [process.pid])] == [MIB]
    assert root / "task/node_modules" in purge(age(root))


def test_a_file_opened_after_the_preview_is_skipped(route, root, hold):
    task = expired_task(root / "task")
    results = purge(root, meanwhile=lambda: hold(HOLDS["mapped by"], task / "node_modules/pkg/index.js"))
    assert {path.parent.name: result.outcome for path, result in results.items()} == {
        "task": "skipped",
        "control": "deleted",
    }


@pytest.mark.parametrize("argument", ["{task}/builds", "--user-data-dir=../root/task/builds", "-D{link}"])
def test_a_folder_that_is_served_without_being_open_is_kept(route, root, tmp_path, spawn, argument):
    task = layout(root / "task", ["builds/index.html"])
    (tmp_path / "link").symlink_to(task / "builds")
    spawn(*python("", argument.format(task=task, link=tmp_path / "link"), root, root / "control/absent"))
    survives(root, task / "builds", "keep", Code.IN_USE, naming="named in the arguments of")


@pytest.mark.parametrize("reaped", [False, True])
def test_a_helper_of_ours_that_ends_during_the_reading_holds_nothing(route, root, spawn, monkeypatch, reaped):
    helper = spawn(*python(""), cwd=root, env=os.environ | {host.PROBE_MARKER: "1"})
    worker, uses = spawn(*python(""), cwd=root), in_use._uses

    def once_it_has_ended(*arguments):
        helper.kill()
        if reaped:
            helper.wait()
        else:
            eventually(lambda: not is_running(helper.pid))
        return uses(*arguments)

    monkeypatch.setattr(in_use, "_uses", once_it_has_ended)
    assert {use.pid for use in in_use.read_uses().inside(str(root))} == {worker.pid}


def test_our_own_arguments_hold_nothing(root):
    target = root / "control/node_modules"
    script = '"$0" -m hygiene_tui purge "$1" --yes; true'
    subprocess.run(["sh", "-c", script, sys.executable, root, target], check=True, capture_output=True)
    assert not target.exists()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (["/usr/bin/python3", "/venv/bin/hygiene", "/tasks/one"], False),
        (["watch", "hygiene", "status", "/tasks/one"], False),
        (["/opt/chrome --headless --user-data-dir=/tasks/one --mute"], True),
        (["postgres", "-D", "one/"], True),
    ],
)
def test_which_command_lines_name_a_path(command, named):
    assert ("/tasks/one" in paths_in_arguments(command, "/tasks")) is named


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "lsof is not installed"),
        ("exit 1", "status 1"),
        ("exit 0", "left processes out"),
        ("echo pardon", "other than a listing"),
        ("exec sleep 300", "no answer"),
    ],
)
def test_without_an_answer_from_lsof_everything_is_kept(root, tmp_path, monkeypatch, script, reason):
    monkeypatch.setattr(host, "LINUX", False)
    if script:
        program(tmp_path, "lsof", script)
        monkeypatch.setattr(lsof, "PATIENCE", 0.2 if "sleep" in script else 60)
    else:
        monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    (item,) = items(root).values()
    assert (item.verdict, item.has_objection(Code.PROBE_FAILED)) == ("keep", True)
    assert reason in item.reason
    assert purge(root) == {}
    assert reason in in_use.refreshed(in_use.read_uses()).error


def test_a_listing_in_the_shape_that_macos_documents():
    listing = b"p7\0cnode\0\nftxt\0a \0tREG\0D0x1000012\0s9\0i4\0k1\0n/a/caf\\xc3\\xa9\\d\0\n"
    listing += b"f3\0aw\0tREG\0D0x1000012\0s9\0i5\0k0\0n/a/gone\0\n"
    assert [(entry.pid, entry.names[0], entry.deleted) for entry in lsof.parse(listing)] == [
        (7, "/a/café\\d", False),
        (7, "/a/gone", True),
    ]


def test_quick_readings_do_not_run_lsof_again(portable, root, tmp_path, hold):
    calls = tmp_path / "calls"
    program(tmp_path, "lsof", f'echo >> "{calls}"; sleep 0.5; exec "{shutil.which("lsof")}" "$@"')
    opener = hold(HOLDS["open in"], root / "control/report.md")
    uses, meter = in_use.read_uses(), WriterMeter()
    newcomer = hold(HOLDS["working folder"], root / "control/report.md")
    for _ in range(3):
        meter.sample(lambda path: False)
        assert {use.pid for use in in_use.refreshed(uses).inside(str(root))} == {opener.pid, newcomer.pid}
    assert calls.read_text() == "\n\n"
    opener.kill()
    eventually(lambda: {use.pid for use in in_use.refreshed(uses).inside(str(root))} == {newcomer.pid})


@pytest.mark.parametrize("error", [SystemError, RuntimeError, OSError])
def test_one_odd_process_stops_nothing_else(portable, root, tmp_path, hold, spawn, monkeypatch, error):
    task = expired_task(root / "task")
    odd = hold(HOLDS["open in"], task / "report.md")
    agent = spawn("claude", "-c", "echo ready; read x", executable="/bin/sh")

    def refuse(name):
        real = getattr(psutil.Process, name)

        def ask(process, *arguments):
            if process.pid == odd.pid or (process.pid == agent.pid and name in ("environ", "exe")):
                raise error("odd")
            return real(process, *arguments)

        monkeypatch.setattr(psutil.Process, name, ask)

    for name in ("cmdline", "environ", "open_files", "cwd", "exe", "name", "status"):
        refuse(name)
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"pid {odd.pid}")
    assert "Claude Code" in [row.name for row in SessionMeter().sample([]) if row.key == str(agent.pid)]


@pytest.mark.parametrize(
    ("name", "command", "path", "tool"),
    [
        ("2.1.233", ["claude"], "", "Claude Code"),
        ("2.1.233", [], "/u/.local/share/claude/versions/2.1.233", "Claude Code"),
        ("claude.exe", [], "", "Claude Code"),
        ("codex-aarch64-ap", [], "", "Codex"),
        ("node", ["agent"], "", "Cursor"),
        ("node", ["node"], "/u/.local/share/cursor-agent/versions/2026.1/node", "Cursor"),
        ("node", ["node", "--no-warnings", "/usr/bin/gemini"], "", "Gemini CLI"),
        ("2.1.233", ["2.1.233"], "/opt/other/versions/2.1.233", ""),
        ("agent", ["agent"], "/opt/monitoring/agent", ""),
        ("vim", ["vim", "claude"], "/usr/bin/vim", ""),
        ("node", [], "", ""),
    ],
)
def test_agents_are_known_by_name_title_or_program(name, command, path, tool):
    assert agent_of(name, command, path) == tool


@pytest.mark.mounts
def test_a_file_open_in_a_container_is_known_by_our_path(root, tmp_path, spawn):
    task = expired_task(root / "task")
    (tmp_path / "inside").mkdir()
    script = "mount --bind ../root ../inside && exec 3< ../inside/task/report.md && echo ready && read x"
    spawn("unshare", "-m", "sh", "-c", script)
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming="open in sh")


def open_to_everyone(*paths):
    """Python, the project and the test may lie in folders that only root may enter. Cover those."""
    closed = {up for path in paths for up in path.parents if not up.stat().st_mode & 0o001}
    handles = {path: os.open(path, os.O_RDONLY) for path in paths}
    for folder in sorted(closed):
        small_disk(folder)
    for path, fd in handles.items():
        mount("--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{fd}", path)


@pytest.mark.mounts
def test_what_a_root_container_has_bound_is_kept_for_another_user(tmp_path, spawn):
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("a second user needs real root")
    top = tmp_path / "shared"
    root = top / "root"
    layout(root, ["bound/pgdata/base", "named/pgdata/base"])
    expired_task(root / "control")
    for name in ("home", "inside"):
        (top / name).mkdir()
    subprocess.run(["chown", "-R", "65534:65534", top], check=True)
    for folder in (tmp_path, *tmp_path.parents[:2]):
        folder.chmod(0o755)
    open_to_everyone(Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2], tmp_path.parents[1])
    script = "mount --bind root/bound/pgdata inside && cd / && echo ready && read x"
    spawn("unshare", "-m", "sh", "-c", script, cwd=top)
    spawn(*python("", "-D", root / "named/pgdata"), cwd="/")
    env = {"HOME": str(top / "home"), "TMPDIR": str(top / "home")}
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/", "env": env}
    found = {Path(item["path"]).parent.name: item for item in as_json("purge", root, **nobody)["items"]}
    assert "mounted in a container" in found["bound"]["reason"]
    assert "named in the arguments" in found["named"]["reason"]
    assert [found[name]["verdict"] for name in ("bound", "named")] == ["keep", "keep"]
    hygiene("purge", root, "--yes", **nobody)
    assert (root / "bound/pgdata/base").exists()
    assert not (root / "control/node_modules").exists()
