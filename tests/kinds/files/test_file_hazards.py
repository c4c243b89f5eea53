"""Layouts on which a naive cleaner loses files."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import closing

import pytest

from helpers import (
    HYGIENE,
    MB,
    age,
    as_json,
    commit,
    configure,
    du,
    expired_task,
    git,
    hygiene,
    installed,
    items,
    layout,
    mount,
    open_context,
    purge,
    python,
    repository,
    survives,
    with_archives,
    write,
)
from hygiene_tui.actions.remove import empty_folder
from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply as purging
from hygiene_tui.engine import plans
from hygiene_tui.engine.scan import scan


def test_only_scratch_goes_and_big_archives_once_the_root_says_so(root):
    files = {"report.md": "r", "run.log": "l", "trace.zip": 60 * MB, "small.tar.gz": MB}
    task = layout(root / "task", files | {"snapshot.tar.gz": 60 * MB, "node_modules/a/b.js": "b"})
    configure(tasks=root)
    survives(
        root, task / "snapshot.tar.gz", "review", Code.NO_WAY_BACK, naming="`archives = true`", named=False
    )
    assert sorted(os.listdir(task)) == sorted([*files, "snapshot.tar.gz"])
    configure(with_archives(root), tasks=root)  # of two tables for one root, the stricter wins
    assert purge() == {}
    configure(with_archives(root))
    assert purge(root) == {}  # an argument has none of the file's settings
    purge()
    assert sorted(os.listdir(task)) == sorted(files)


def test_one_fresh_file_deep_in_scratch_keeps_the_task(root):
    task = layout(root / "task", ["pgdata/base/1/2", "node_modules/a.js"])
    os.utime(task / "pgdata/base/1/2")
    survives(root, task / "node_modules", "keep", Code.ACTIVE)
    assert (task / "pgdata/base/1/2").exists()


def test_links_are_never_followed(root, tmp_path):
    outside = layout(tmp_path / "outside", ["node_modules/precious.js"])
    task = layout(root / "task", ["packages/pkg/index.js", "node_modules/real.js"])
    (task / "node_modules/pkg").symlink_to("../packages/pkg")
    (root / "linked-task").symlink_to(outside)
    (root / "other").mkdir()
    (root / "other/node_modules").symlink_to(outside / "node_modules")
    age(root)
    assert set(purge(root)) == {task / "node_modules", root / "control/node_modules"}
    assert not (task / "node_modules").exists()
    assert (task / "packages/pkg/index.js").exists()
    assert (root / "other/node_modules/precious.js").exists()


def test_a_link_in_a_temp_root_goes_without_its_target(root, tmp_path):
    outside = layout(tmp_path / "outside", ["precious"])
    (root / "link").symlink_to(outside)
    configure(temp=age(root))
    purge()
    assert os.listdir(root) == []
    assert (outside / "precious").exists()


@pytest.mark.parametrize("name", ["builds", "app/[slug]/builds", "a b/*/builds"])
def test_tracked_files_are_kept(root, name):
    task = repository(root / "task")
    commit(task, {f"{name}/release.sh": "ship"})
    survives(root, age(task) / name, "keep", Code.TRACKED)


def test_also_when_the_checkout_is_above_the_root(tmp_path):
    main = repository(tmp_path / "main")
    commit(main, {"output/task/builds/release.sh": "ship"})
    expired_task(main / "output/control")
    commit(main, {"output/control/report.md": "x"})
    survives(age(main) / "output", main / "output/task/builds", "keep", Code.TRACKED)


def test_a_bare_name_proves_nothing(root):
    layout(root / "task", ["target/a", "dist/b", "build/c", "bin/d", "venv/pyvenv.cfg", "cache/CACHEDIR.TAG"])
    assert set(items(root)) == {root / "control/node_modules"}


@pytest.mark.parametrize(
    "files",
    [
        ["target/x", "Cargo.toml"],
        ["target/x", "pom.xml"],
        ["env/pyvenv.cfg", "requirements-dev.txt"],
        ["build/x", "build.gradle.kts"],
        ["out/CMakeCache.txt", "CMakeLists.txt"],
        [".build/x", "Package.swift"],
        ["obj/x", "App.csproj"],
        ["zig-out/x", "build.zig"],
        [".terraform/providers/x", "main.tf"],
        {"cache/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n", "notes.md": "x"},
    ],
)
def test_output_beside_its_manifest_goes(root, files):
    task = layout(root / "task", files)
    purge(root)
    assert os.listdir(task) == [list(files)[1]]


def test_a_project_built_in_place_is_not_a_build_folder(root):
    layout(root / "task", ["CMakeLists.txt", "lib/CMakeLists.txt", "lib/CMakeCache.txt", "lib/source.c"])
    assert set(items(root)) == {root / "control/node_modules"}


def test_key_material_needs_review(root):
    installed(root / "task", {"test/cert.pem": "x"})
    task = layout(root / "task", ["Cargo.toml", "target/deploy/app-keypair.json"])
    survives(root, task / "target", "review", Code.SECRET, naming="deploy/app-keypair.json")
    assert not (task / "node_modules").exists()


@pytest.mark.parametrize("path", [".vscode/extensions/x/node_modules", "prefix/lib/node_modules"])
def test_installed_programs_are_kept(root, path):
    survives(root, layout(root / "task", [f"{path}/tool/cli.js"]) / path, "keep", Code.INSTALLED)


@pytest.mark.parametrize("bare", [False, True])
def test_a_repository_inside_scratch_is_kept(root, tmp_path, bare):
    inner = root / "task/builds/fork"
    if bare:
        git(tmp_path, "clone", "--bare", repository(tmp_path / "gone"), inner)
    else:
        repository(inner)
    survives(root, age(root / "task") / "builds", "keep", Code.UNPUSHED, naming="1 commit")


HOLDS = {
    "working folder": "os.chdir(os.path.dirname(sys.argv[1]))",
    "open in": "file = open(sys.argv[1])",
    "mapped by": (
        "import ctypes; fd = os.open(sys.argv[1], 0); c = ctypes.CDLL(None)\n"
        "c.mmap(None, ctypes.c_size_t(1), 1, 1, fd, ctypes.c_long(0)); os.close(fd)"
    ),
}


@pytest.mark.parametrize("how", HOLDS)
@pytest.mark.parametrize("file", ["report.md", "node_modules/pkg/index.js"])
def test_a_process_in_the_task_keeps_it(root, spawn, how, file):
    task = expired_task(root / "task")
    process = spawn(*python(HOLDS[how], task / file))
    assert how in items(root)[task / "node_modules"].reason
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"pid {process.pid}")


def test_a_running_program_keeps_it(root, spawn):
    task = expired_task(root / "task")
    shutil.copy("/bin/sh", task / "node_modules/sh")
    process = spawn(age(task) / "node_modules/sh", "-c", "echo ready; read x")
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"sh, pid {process.pid}")


def test_we_count_only_inside_the_target(root):
    first, second = expired_task(root / "one"), expired_task(root / "two")
    hygiene("purge", first.parent, "--dry-run", cwd=first)
    hygiene("purge", root, "--yes", cwd=second / "node_modules/pkg")
    assert (second / "node_modules").exists()
    hygiene("purge", root, "--yes", cwd=second)
    assert not (second / "node_modules").exists()


@pytest.mark.parametrize("folder", ["", "app", "app/node_modules", "app/node_modules/deep/er"])
def test_a_keep_marker_above_in_or_below(root, folder):
    task = layout(root / "task", ["app/node_modules/a.js", f"./{folder}/.hygiene-keep"])
    survives(root, task / "app/node_modules", "keep", Code.PROTECTED)


def test_a_marker_above_the_root_protects_it_all(root):
    write(root.parent / ".hygiene-keep")
    assert purge(root) == {}


@pytest.mark.parametrize("glob", ["{root}/ta*", "{root}/task/node_modules/pkg/*.js", "task", "{link}/task/"])
def test_protect_globs_do_the_same(root, tmp_path, glob):
    (tmp_path / "link").symlink_to(root)
    configure(f'protect = ["{glob.format(root=root, link=tmp_path / "link")}"]')
    survives(root, expired_task(root / "task") / "node_modules", "keep", Code.PROTECTED)


@pytest.mark.mounts
@pytest.mark.parametrize("point", ["node_modules/with space", "node_modules"])
def test_a_bind_mount_is_kept(root, tmp_path, point):
    source = layout(tmp_path / "source", ["precious"])
    (root / "task" / point).mkdir(parents=True)
    mount("--bind", source, age(root / "task") / point)
    survives(root, root / "task/node_modules", "keep", Code.MOUNT)
    assert (source / "precious").exists()


@pytest.mark.mounts
def test_removal_itself_stops_at_a_mount(tmp_path):
    source, doomed = layout(tmp_path / "source", ["precious"]), layout(tmp_path / "doomed", ["a/file"])
    mount("--bind", source, doomed / "a/b/late")
    with pytest.raises(OSError, match="mount point"):
        empty_folder(os.open(tmp_path, os.O_RDONLY), "doomed", identity_of(doomed.stat()))
    assert (source / "precious").exists()
    assert not (doomed / "a/file").exists()


@pytest.mark.mounts
def test_a_folder_bound_into_a_container_is_in_use(root, tmp_path, spawn):
    task = layout(root / "task", ["pgdata/base"])
    (tmp_path / "inside").mkdir()
    spawn(
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount --bind "$0" "$1" && echo ready && read x',
        task / "pgdata",
        tmp_path / "inside",
    )
    survives(root, task / "pgdata", "keep", Code.IN_USE, naming="container")


def test_odd_names_are_sized_deleted_and_shown_as_text(root):
    names = ["new\nline", "\x1b[31mred", "[bold]x[/]", "-rf", os.fsdecode(b"\xff\xfe")]
    tasks = [layout(root / name, [f"node_modules/{name}/{name}", "report.md"]) for name in names]
    os.mkfifo(tasks[0] / "node_modules/CACHEDIR.TAG")
    (tasks[1] / "node_modules" / names[1]).chmod(0o500)
    age(root)
    shown = hygiene("purge", root).stdout + hygiene("status", root).stdout
    assert "\x1b" not in shown
    assert all(name in shown for name in ("new\\nline", "\\x1b[31mred", "[bold]x[/]", "\\xff\\xfe"))
    sizes = {str(task / "node_modules"): du(task / "node_modules") for task in tasks}
    result = as_json("purge", root, "--yes")
    assert sizes.items() <= {item["path"]: item["size_bytes"] for item in result["items"]}.items()
    assert [os.listdir(task) for task in tasks] == [["report.md"]] * 5
    assert json.dumps(str(tasks[4]))[1:-1] in hygiene("log", "--json").stdout


def test_deep_nesting_with_few_descriptors(root):
    task = expired_task(root / "task")
    fd = os.open(task / "node_modules", os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("level", dir_fd=fd)
        os.utime(fd, (0, 0))
        fd, above = os.open("level", os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.utime(fd, (0, 0))
    os.close(fd)
    assert items(root)[task / "node_modules"].size == du(task / "node_modules")
    subprocess.run(
        ["sh", "-c", 'ulimit -n 100; exec "$@"', "sh", *HYGIENE, "purge", root, "--yes"], check=True
    )
    assert os.listdir(task) == ["report.md"]


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [
        ("written", Code.ACTIVE, ""),
        ("opened", Code.IN_USE, "pid"),
        ("protected", Code.PROTECTED, ""),
        # These are no objections: the item that was approved is not there.
        ("replaced", None, "replaced"),
        ("linked", None, "no longer"),
        ("parent", None, ""),
    ],
)
def test_a_change_after_the_preview_is_skipped(root, tmp_path, spawn, change, code, said):
    task, other = expired_task(root / "task"), expired_task(tmp_path / "other")
    target = task / "node_modules"

    def meanwhile():
        if change == "written":
            write(target / "pkg/index.js", "new work")
        elif change == "opened":
            spawn(*python(HOLDS["open in"], target / "pkg/index.js"))
        elif change == "protected":
            age(write(task / ".hygiene-keep").parent)
        elif change == "parent":
            task.rename(tmp_path / "moved")
            task.symlink_to(tmp_path / "moved")
        else:
            target.rename(tmp_path / "moved")
            if change == "replaced":
                (other / "node_modules").rename(target)
            else:
                target.symlink_to(other / "node_modules")
            age(task)

    results = purge(root, meanwhile=meanwhile)
    assert (results[target].outcome, said in results[target].detail) == ("skipped", True), results[target]
    if code:
        objection = items(root)[target].objections[0]
        assert (objection.code, objection.text) == (code, results[target].detail)
    assert (target / "pkg/index.js").exists()
    assert results[root / "control/node_modules"].outcome == "deleted"


def test_a_sibling_written_during_the_purge_is_read_again(root):
    task = layout(root / "task", ["a/node_modules/x", "b/node_modules/x"])
    with closing(open_context(root)) as context:
        found = scan(context).found.items

        def step(done, item):
            if item.path.endswith("b/node_modules"):
                write(task / "b/node_modules/x", "new")

        purging.apply(context, Approval(plans.plan(context, found, found), Authority.UNATTENDED), step)
    assert [(task / name / "node_modules").exists() for name in "ab"] == [False, True]


def test_a_time_in_the_future_needs_review(root):
    task = expired_task(root / "task")
    age(task / "report.md", -3)
    survives(root, task / "node_modules", "review", Code.FUTURE_TIME)


def test_files_may_vanish_during_the_walk(root):
    task, done = expired_task(root / "task"), threading.Event()

    def churn():
        while not done.is_set():
            shutil.rmtree(layout(task / "churn", [f"{n}/{n}" for n in range(30)], days=0))

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        seen = [items(root) for _ in range(15)]
    finally:
        done.set()
        thread.join()
    assert {found[root / "control/node_modules"].verdict for found in seen} == {"purge"}
    assert not any(found[task / "node_modules"].has_objection(Code.UNREADABLE) for found in seen)


def test_scratch_in_a_dirty_checkout_needs_review(root):
    dirty, clean = repository(root / "dirty"), repository(root / "clean")
    layout(dirty, ["app.js", "node_modules/a.js"])
    layout(clean, ["node_modules/a.js"])
    survives(root, dirty / "node_modules", "review", Code.DIRTY_CHECKOUT)
    assert not (clean / "node_modules").exists()


@pytest.mark.parametrize(
    ("work", "verdict", "code"),
    [
        ("dirty", "keep", Code.DIRTY),
        ("commit", "review", Code.UNPUSHED),
        ("stash", "keep", Code.STASH),
        ("tag", "review", Code.UNPUSHED),
    ],
)
def test_a_temp_child_with_work(root, tmp_path, work, verdict, code):
    origin = repository(tmp_path / "origin")
    clone = root / "job/deep/clone"
    for path in (clone, root / "pushed"):
        git(tmp_path, "clone", origin, path)
    write(clone / "app.js", "work")
    if work == "tag":
        git(clone, "checkout", "--detach")
    if work != "dirty":
        git(clone, *(["stash"] if work == "stash" else ["commit", "-am", "work"]))
    if work == "tag":
        git(clone, "tag", "result")
        git(clone, "checkout", "main")
    configure(temp=age(root))
    survives(root, root / "job", verdict, code, named=False)
    assert os.listdir(root) == ["job"]


def test_a_repository_that_is_not_git_is_kept(root):
    survives(root, layout(root / "task", ["builds/x/.hg/store"]) / "builds", "keep", Code.OTHER_VCS)


def test_database_copies_carry_a_flag_and_dumps_need_review(root):
    task = layout(root / "task", ["pgdata/base", "prod.dump", "builds/seed.sql.gz"])
    found = items(root)
    assert [
        (found[task / name].verdict, found[task / name].display.risk) for name in ("pgdata", "prod.dump")
    ] == [
        ("purge", "database copy"),
        ("review", "database copy"),
    ]
    survives(root, task / "builds", "review", Code.DUMP)
