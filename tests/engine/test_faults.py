"""A machine that is already in trouble."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helpers import (
    CRITICAL,
    DAY,
    HYGIENE,
    MB,
    MIB,
    age,
    as_json,
    configure,
    eventually,
    expired_task,
    fill,
    git,
    hygiene,
    is_running,
    items,
    layout,
    look,
    loop_disk,
    mount,
    needs,
    only_linux,
    open_context,
    program,
    purge,
    python,
    repository,
    small_disk,
    state_of,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply as purging
from hygiene_tui.engine import plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.scan import scan
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.system import host
from hygiene_tui.system.git import git_command
from hygiene_tui.system.processes import in_use
from hygiene_tui.system.walk import workers
from terminal import Terminal

# Die by SIGKILL just before the nth thing that a purge does to the disk.
KILLED = """
import fcntl, os, sys
left = int(sys.argv[1])
def hook(event, arguments):
    global left
    writes_journal = event == "fcntl.flock" and arguments[1] == fcntl.LOCK_EX
    changes_git = event == "subprocess.Popen" and "worktree" in arguments[1]
    if writes_journal or changes_git or event in ("os.remove", "os.rename", "os.rmdir", "os.utime"):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
from hygiene_tui.cli import run
run(["purge", sys.argv[2], "--yes"])
"""


def killed_purge(root, point, code=KILLED):
    return subprocess.run([sys.executable, "-c", code, str(point), root], capture_output=True).returncode


def killed_while_emptying(root):
    killed_purge(root, 0, KILLED.replace("if writes_journal or", 'if event == "os.remove":  #'))


@pytest.mark.parametrize("what", ["scratch", "worktree"])
def test_kill_9_at_every_point_of_a_purge(tmp_path, monkeypatch, what):
    for point in range(100):
        root = tmp_path / f"{point}/root"
        monkeypatch.setenv("XDG_STATE_HOME", str(root.parent / "state"))
        task = layout(
            root / "task", ["report.md"] + ["builds/x/a", "builds/b", "node_modules/c"] * (what == "scratch")
        )
        if what == "worktree":
            main = repository(root.parent / "main")
            age(worktree(main, task / "tree").parent)
        targets = {path: state_of(path) for path in task.iterdir() if path.is_dir()}
        if killed_purge(root, point) == 0:
            break
        with closing(open_context(root)) as context:
            begun = {result.path for report in context.past_purges() for result in report.results}
        for path, before in targets.items():
            assert state_of(path) == before if path.exists() else str(path) in begun
        purge(root)
        assert os.listdir(task) == ["report.md"], point
        assert (items(root), look(root).found.tasks[0].newest) == (
            {},
            pytest.approx(time.time() - 40 * DAY, abs=600),
        )
        assert what == "scratch" or git(main, "worktree", "list").count("\n") == 0
    assert 6 < point < 99


def test_a_leftover_does_not_make_its_checkout_dirty(tmp_path):
    task = layout(
        repository(tmp_path / "root/task", **{"web/a.js": "a"}), ["node_modules/a", "web/node_modules/b"]
    )
    killed_while_emptying(task.parent)
    assert sorted(result.rule for result in purge(task.parent).values()) == ["leftover", "node_modules"]
    assert git(task, "status", "--porcelain", "--ignored") == ""


def test_a_big_folder_is_shared_between_helpers_that_follow_no_link(root, tmp_path):
    outside = layout(tmp_path / "outside", ["a/precious"])
    task = layout(root / "task", [f"node_modules/{n % 3}/{n % 20}/{n}" for n in range(700)])
    for link in ("out", "0/out", "0/0/out"):
        (task / "node_modules" / link).symlink_to(outside)
    assert purge(age(root))[task / "node_modules"].outcome == "deleted"
    assert (os.listdir(task), (outside / "a/precious").exists()) == ([], True)


def test_a_leftover_is_known_from_the_journal_not_its_name(root, tmp_path):
    lookalike = layout(root / "task", [".hygiene-trash-0123456789/thesis.tex"])
    killed_while_emptying(root)
    (trash,) = (root / "control").glob(".hygiene-trash-*")
    assert [item.rule for item in items(root).values()] == ["leftover"]
    trash.rename(tmp_path / "moved")
    layout(trash, ["impostor"])
    assert purge(root) == {}
    assert (trash / "impostor").exists() and list(lookalike.glob("*/thesis.tex"))


@pytest.mark.mounts
@pytest.mark.parametrize("fstype", ["tmpfs", "ext4", "xfs"])
def test_a_full_disk_on_the_very_first_run(tmp_path, monkeypatch, fstype):
    disk = (
        small_disk(tmp_path / "disk", "16m")
        if fstype == "tmpfs"
        else loop_disk(tmp_path / "disk", fstype, 310 * MIB)
    )
    for name in ("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(disk / "home"))
    task = layout(disk / "root/task", {"report.md": "r", "node_modules/a/blob": 4 * MIB})
    fill(disk)
    with Terminal(*HYGIENE, disk / "root") as terminal:
        terminal.until("CRITICAL")
        terminal.until("can go")
        terminal.type("q")
        assert terminal.wait() == 0
    assert hygiene("alert", disk / "root").stdout.startswith("CRITICAL")
    result = as_json("purge", disk / "root", "--yes")
    assert result["volumes"][0]["freed_bytes"] > 3 * MIB or "reserved for root" in result["notes"][0]
    assert os.listdir(task) == ["report.md"]
    assert [item["outcome"] for item in as_json("log")["purges"][0]["items"]] == ["deleted"]


@pytest.mark.mounts
def test_the_reserve_records_a_purge_that_frees_another_disk(root, tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "4m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk))
    hygiene("status", root)
    fill(disk)
    hygiene("purge", root, "--yes")
    assert as_json("log")["purges"][0]["finished"]


def test_another_programs_lock_is_named_and_not_called_a_purge(root, spawn):
    spawn(*python("import fcntl; fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_SH)", root))
    done = hygiene("purge", root, "--yes")
    assert (done.returncode, f"another program, or a purge, has locked {root};" in done.stderr) == (1, True)
    assert (root / "control/node_modules").exists()


def test_two_purges_at_once(root, tmp_path):
    expired_task(tmp_path / "other/task")
    second = []
    with closing(open_context(root)) as context:
        found = scan(context).found.items
        approval = Approval(plans.plan(context, found, found), Authority.UNATTENDED)
        report = purging.apply(
            context, approval, lambda *_: second.append(hygiene("purge", tmp_path / "other", "--yes"))
        )
    assert (second[0].returncode, "another purge is running" in second[0].stderr) == (1, True)
    assert (tmp_path / "other/task/node_modules").exists()
    assert [result.outcome for result in report.results] == ["deleted"]


@pytest.mark.mounts
@pytest.mark.parametrize("how", ["umount -l", "rm -rf"])
def test_a_root_that_goes_mid_scan(tmp_path, how):
    disk = small_disk(tmp_path / "disk")
    for number in range(40):
        expired_task(disk / f"root/{number}")
    with closing(open_context(disk / "root")) as context:
        inventory = Inventory(context)
        listing = inventory.relist()
        walking = inventory.walking(listing.scan_units)
        next(walking)
        subprocess.run([*how.split(), disk if "umount" in how else disk / "root"], check=True)
        assert len(list(walking)) == 39
        found = inventory.judged(listing.world(time.time(), in_use.read_uses())).items
        report = purging.apply(context, Approval(plans.plan(context, found, found), Authority.UNATTENDED))
        assert {result.outcome for result in report.results} == {"skipped"}
        assert "absent" in scan(context).warnings[0]


def hang(folder):
    """A FUSE mount whose server never answers."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        fd = os.open("/dev/fuse", os.O_RDWR)
    except OSError:
        pytest.skip("FUSE is not available here")
    options = f"fd={fd},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
    if host.libc().mount(b"hung", os.fsencode(folder), b"fuse", 0, options.encode()):
        pytest.skip("FUSE may not be mounted here")
    return fd


@pytest.mark.mounts
def test_hung_mounts_time_out_and_the_rest_carries_on(root, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "PATIENCE", 0.3)
    monkeypatch.setattr(workers, "STALL", 2)
    task = expired_task(root / "task")
    configure(tasks=root, temp=tmp_path / "nfs")
    servers = [hang(path) for path in (tmp_path / "nfs", root / "hung-task", task / "node_modules/hung")]
    try:
        snapshot = look()
        assert any("nfs" in warning and "no answer" in warning for warning in snapshot.warnings)
        assert "no answer" in next(
            task.problem for task in snapshot.found.tasks if task.path.endswith("hung-task")
        )
        assert list(purge()) == [root / "control/node_modules"]
    finally:
        for fd in servers:
            os.close(fd)


@pytest.mark.mounts
def test_a_hung_path_that_is_only_named_spoils_no_probe(root, home, tmp_path, spawn, monkeypatch):
    monkeypatch.setattr(host, "PATIENCE", 0.5)
    visited, named, used = (expired_task(root / name) for name in ("visited", "named", "used"))
    (tmp_path / "to-nas").symlink_to(home / "nas/x")
    (tmp_path / "to-used").symlink_to(used)
    (visited / "data").symlink_to(tmp_path / "to-nas/data")
    write(home / ".claude/projects/-a/1.jsonl", f'{{"cwd":"{tmp_path}/to-nas"}}\n{{"cwd":"{visited}"}}')
    write(home / ".zshrc", f"PATH=~/nas/bin:{named}/node_modules/pkg")
    spawn(*python("", tmp_path / "to-nas", tmp_path / "to-used"))
    server = hang(home / "nas")
    try:
        assert list(purge(root)) == [root / "control/node_modules"]
    finally:
        os.close(server)


@pytest.mark.mounts
@pytest.mark.parametrize("folder", [".local/bin", ".claude/projects"])
@pytest.mark.parametrize("since", ["scan", "recheck"])
def test_a_probe_that_hangs_keeps_what_it_could_have_protected(root, home, monkeypatch, folder, since):
    monkeypatch.setattr(host, "PATIENCE", 0.5)
    target, servers = root / "control/node_modules", []
    try:
        if since == "scan":
            servers.append(hang(home / folder))
            assert [(objection.code, objection.verdict) for objection in items(root)[target].objections] == [
                ("probe-failed", "keep")
            ]
        else:
            result = purge(root, meanwhile=lambda: servers.append(hang(home / folder)))[target]
            assert (result.outcome, "no answer" in result.detail) == ("skipped", True)
    finally:
        for fd in servers:
            os.close(fd)
    assert eventually(lambda: purge(root))[target].outcome == "deleted"


@pytest.mark.parametrize("probe", ["discovery", "processes", "protect", "crontab"])
@pytest.mark.parametrize("since", ["scan", "recheck"])
def test_a_probe_that_fails_keeps(root, tmp_path, monkeypatch, probe, since):
    def time_out(*_):
        raise TimeoutError("no answer")

    def fail():
        if probe == "crontab":
            program(tmp_path, "crontab", "echo secret; exit 2")
        elif probe == "discovery":
            monkeypatch.setattr("hygiene_tui.engine.inventory.discover", time_out)
        elif probe == "processes":
            monkeypatch.setattr("hygiene_tui.system.path_aliases.PathResolver.existing", time_out)
        else:
            monkeypatch.setattr("hygiene_tui.system.path_aliases.PathAliases.of_folders", time_out)

    with closing(open_context(root)) as context:
        context.protected.update(lambda _: (str(tmp_path / "elsewhere"),))
    target = root / "control/node_modules"
    if since == "scan":
        fail()
        item = items(root)[target]
        assert (item.verdict, item.has_objection(Code.PROBE_FAILED)) == ("keep", True)
    else:
        assert purge(root, meanwhile=fail)[target].outcome == "skipped"


def test_a_hung_git_times_out(root, tmp_path, monkeypatch):
    tree = worktree(repository(tmp_path / "main"), root / "tree")
    program(
        tmp_path,
        "git",
        f'case "$*" in *status*) echo $$ > {tmp_path}/pid; exec sleep 300;; esac\n'
        f'exec {shutil.which("git")} "$@"',
    )
    monkeypatch.setattr(git_command, "TIMEOUT", 1)
    survives(root, tree, "keep", Code.GIT_FAILED, naming="no answer")
    assert not is_running((tmp_path / "pid").read_text())


def test_after_one_git_has_hung_the_next_are_given_up_sooner(root, tmp_path, monkeypatch):
    main = repository(tmp_path / "main")
    program(tmp_path, "git", f'case "$*" in *status*) exec sleep 300;; esac\nexec {shutil.which("git")} "$@"')
    monkeypatch.setattr(git_command, "TIMEOUT", 2)
    for seconds in ("2", "0.1"):
        with pytest.raises(git_command.GitError, match=f"no answer in {seconds} s"):
            git_command.Git(str(main)).run("status")


@pytest.mark.mounts
@pytest.mark.parametrize("hung", ["nas", "other-root", ".claude", ".local/state/hygiene"])
def test_a_critical_alert_goes_out_whatever_hangs(home, hung):
    worktree(repository(home / "code/shop"), home / "nas/tree")
    configure(CRITICAL, repos=home / "code", temp=home / "other-root")
    server = hang(home / hung)
    try:
        assert "CRITICAL" in hygiene("alert").stdout
    finally:
        os.close(server)


def helpers_of(pid):
    return [
        child
        for child in psutil.Process(pid).children()
        if "worker import serve" in " ".join(child.cmdline())
    ]


def test_a_worker_that_dies_is_replaced(root):
    with closing(Context(read_scope([str(root)]), inline=False)) as context:
        before = scan(context).found
        for worker in eventually(lambda: helpers_of(os.getpid())):
            worker.kill()
        assert scan(context).found.tasks == before.tasks


def test_workers_that_keep_dying_mean_keep(root, monkeypatch):
    monkeypatch.setattr(workers, "_BOOT", "raise SystemExit")
    with closing(Context(read_scope([str(root)]), inline=False)) as context:
        found = scan(context).found
    assert (found.items, "worker died" in found.tasks[0].problem) == ((), True)


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_quitting_leaves_no_process(root, ending):
    with Terminal(*HYGIENE, root) as terminal:
        terminal.until("control")
        family = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.type(ending) if ending == "q" else terminal.process.send_signal(ending)
        assert terminal.wait() == (-9 if ending == signal.SIGKILL else 0)
    assert family
    eventually(lambda: not any(is_running(member.pid) for member in family))


def test_with_no_watches_left_it_polls_and_says_so(root):
    limited = (
        "unshare",
        "--user",
        "--map-root-user",
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_inotify_watches && exec "$@"',
        "sh",
    )
    needs("unshare")
    if subprocess.run([*limited, "true"], capture_output=True).returncode:
        pytest.skip("a private user namespace is not permitted here")
    with Terminal(*limited, *HYGIENE, root, size=(200, 48)) as terminal:
        terminal.until("polling instead")
        expired_task(root / "latecomer")
        assert terminal.until("latecomer")


@only_linux
def test_events_that_the_kernel_drops_are_reported(tmp_path):
    """The watcher has a process of its own, as only a stopped one lets the kernel's queue overflow."""
    (folder := tmp_path / "busy").mkdir()
    code = "from hygiene_tui.system.watcher import Watcher\n"
    code += "Watcher(len, lambda: print('lost', flush=True)).watch(sys.argv[1:])"
    with Terminal(*python(code, folder)) as terminal:
        terminal.until("ready")
        terminal.process.send_signal(signal.SIGSTOP)
        eventually(lambda: all(thread.status() == "stopped" for thread in threads_of(terminal.process.pid)))
        for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 100):
            os.mknod(folder / str(number))
        terminal.process.send_signal(signal.SIGCONT)
        assert terminal.until("lost")


def threads_of(pid):
    return [psutil.Process(thread.id) for thread in psutil.Process(pid).threads()]


@pytest.mark.mounts
def test_a_write_that_no_event_tells_of_is_found_in_a_storm_of_others(tmp_path):
    root = small_disk(tmp_path / "disk", "200m") / "root"
    quiet, noisy = expired_task(root / "quiet"), expired_task(root / "noisy")
    with Terminal(*HYGIENE, root, size=(160, 48)) as terminal:
        terminal.until("schedule")  # said only once the scan is done
        for number in range(3000):
            os.mknod(noisy / str(number))
        write(quiet / "node_modules/pkg/unheard", 77 * MB)
        assert terminal.until("+77 MB")


@pytest.mark.parametrize("name", ["history.json", "sizes.json", "runs/a.json"])
@pytest.mark.parametrize("content", ["{broken", '{"version": 1, "free": 3, "tasks": 3}', '{"version": 2}'])
def test_damaged_state_is_set_aside_and_newer_state_is_left(root, home, name, content):
    file = write(home / ".local/state/hygiene" / name, content)
    assert as_json("status", root)["tasks"]
    (kept,) = [file] if "2" in content else file.parent.glob(f"{file.name}.damaged-*")
    assert kept.read_text() == content


def test_a_newer_journal_refuses_a_purge_and_a_torn_one_does_not(root, home):
    file = write(home / ".local/state/hygiene/journal.jsonl", '{"version": 2}\n')
    done = hygiene("purge", root, "--yes")
    assert (done.returncode, "newer hygiene" in done.stderr, file.read_text()) == (
        1,
        True,
        '{"version": 2}\n',
    )
    assert (root / "control/node_modules").exists()
    write(file, '{"version": 1, "pur')
    as_json("purge", root, "--yes")
    assert len(as_json("log")["purges"]) == 1
    assert file.read_text().startswith('{"version": 1, "pur\n')


def test_a_damaged_list_of_protected_paths_keeps_everything(root, home):
    file = write(home / ".config/hygiene/protected.json", '{"version": 1, "paths": ["/a"')
    assert purge(root) == {}
    assert file.exists()


@pytest.mark.mounts
def test_an_unprivileged_user_among_what_they_cannot_read(tmp_path, spawn):
    """An unreadable folder, a read-only one, and another user's files and processes."""
    if not os.path.exists("/proc/self/uid_map") or "4294967295" not in Path("/proc/self/uid_map").read_text():
        pytest.skip("changing user needs real root")
    top = small_disk(Path("/mnt"))
    # The interpreter may be in root's home, which others cannot enter.
    needed = {sys.base_prefix, sys.prefix, str(Path(__file__).parents[2])}
    stashed = {path: mount("--bind", path, top / f".{number}") for number, path in enumerate(sorted(needed))}
    closed = {up for path in needed for up in Path(path).parents if not up.stat().st_mode & 1}
    for folder in sorted(closed):
        small_disk(folder)
    for path, stash in stashed.items():
        mount("--bind", stash, path)
    root = top / "root"
    tasks = {name: expired_task(root / name) for name in ("read-only", "unreadable", "foreign")}
    (top / "home").mkdir()
    subprocess.run(["chown", "-R", "65534:65534", root, top / "home"], check=True)
    (tasks["read-only"] / "node_modules/pkg").chmod(0o555)
    (tasks["unreadable"] / "node_modules/pkg").chmod(0)
    os.chown(tasks["foreign"] / "node_modules/pkg/index.js", 0, 0)
    spawn(*python(""))
    nobody = {
        "user": 65534,
        "group": 65534,
        "extra_groups": [],
        "cwd": "/",
        "env": {"HOME": str(top / "home"), "TMPDIR": str(top)},
    }
    assert len(as_json("status", root, **nobody)["tasks"]) == 3
    result = as_json("purge", root, "--yes", **nobody)
    by_task = {Path(item["path"]).parent.name: item for item in result["items"]}
    assert by_task.keys() == {"read-only", "unreadable", "foreign"}
    assert by_task["read-only"]["outcome"] == "deleted"
    for task, code, named in (
        ("unreadable", Code.UNREADABLE, "node_modules"),
        ("foreign", Code.OTHER_USER, "pkg/index.js"),
    ):
        item = by_task[task]
        assert (item["outcome"], named in item["reason"]) == ("kept", True)
        assert code in [objection["code"] for objection in item["objections"]]


@pytest.mark.mounts
def test_a_file_that_cannot_be_removed_fails_and_is_finished_later(tmp_path):
    needs("chattr")
    root = loop_disk(tmp_path / "disk", "ext4", 32 * MIB)
    task = layout(root / "task", ["builds/a/stuck", "builds/b/free"])
    subprocess.run(["chattr", "+i", task / "builds/a/stuck"], check=True)
    (item,) = as_json("purge", root, "--yes", status=1)["items"]
    assert (item["outcome"], "stuck" in item["detail"]) == ("failed", True)
    (stuck,) = [path for path in task.rglob("*") if path.is_file()]
    subprocess.run(["chattr", "-i", stuck], check=True)
    as_json("purge", root, "--yes")
    assert os.listdir(task) == []


def test_the_portable_route(root, spawn, monkeypatch):
    monkeypatch.setattr(host, "LINUX", False)
    task = expired_task(root / "task")
    holder = spawn(*python("file = open(sys.argv[1])", task / "report.md"))
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"pid {holder.pid}")
    with closing(open_context(root)) as context:
        assert scan(context).volumes[0].usage.total == shutil.disk_usage(root).total


def test_the_portable_route_of_a_run(home):
    code = "import sys; from hygiene_tui.system import host; host.LINUX = False\n"
    code += "from hygiene_tui.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "sh", "-c", "sleep 300 >&- 2>&- & echo $!; exit 3"],
        capture_output=True,
    )
    assert (done.returncode, is_running(done.stdout), list(home.rglob("scratch"))) == (3, False, [])


@pytest.mark.mounts
def test_a_worktree_on_a_hung_mount_keeps_only_its_own_repository(root, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "PATIENCE", 0.5)
    monkeypatch.setattr(workers, "STALL", 2)
    main = repository(tmp_path / "main")
    tree = worktree(main, root / "tree")
    write(main / ".git/worktrees/far/gitdir", f"{tmp_path}/nas/far/.git\n")
    configure(tasks=root)
    server = hang(tmp_path / "nas")
    try:
        assert items()[tree].has_objection(Code.PROBE_FAILED)
        assert list(purge()) == [root / "control/node_modules"]
    finally:
        os.close(server)


@pytest.mark.mounts
def test_a_hung_folder_on_the_path_keeps_everything_but_a_kernel_there_does_not(
    root, home, tmp_path, monkeypatch
):
    monkeypatch.setattr(host, "PATIENCE", 0.5)
    target = root / "control/node_modules"
    write(home / ".local/share/jupyter/kernels/a/kernel.json", f'{{"argv": ["{tmp_path}/nas/bin/python"]}}')
    server = hang(tmp_path / "nas")
    try:
        assert items(root)[target].verdict == "purge"
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}/nas/bin")
        item = items(root)[target]
        assert item.has_objection(Code.PROBE_FAILED) and "nas/bin" in item.reason
    finally:
        os.close(server)
