"""What becomes of the unproven part of an item, and what the figures say about it."""

import json
import os
from pathlib import Path

import pytest

from helpers import (
    MB,
    SESSION,
    age,
    as_json,
    configure,
    hygiene,
    installed,
    items,
    layout,
    needs,
    purge,
    repository,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.rules.folders import RESTORED

ELF = b"\x7fELF" + bytes(12) + b"\3\0"
TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def restored(path):
    assert hygiene("restore", path, "--yes").returncode == 0
    return {
        str(each.relative_to(path)) for each in path.rglob("*") if each.is_file() and each.name != RESTORED
    }


def test_a_big_unproven_part_asks_a_person_and_says_what_is_lost(root):
    target = layout(root / "task", {"pom.xml": "", "target/blob": 11 * MB, "target/note": "x"}) / "target"
    item = items(root)[target]
    assert (item.may_be_planned, item.saving.lost // MB, item.saving.size < MB) == (False, 11, True)
    survives(root, target, "review", "nothing proves that 11 MB of it comes back, such as blob")
    purge(root, marked=[target])
    assert restored(target) == {"note"}


def test_compiled_files_are_proven_by_their_bytes_and_not_their_names(root):
    core = b"\x7fELF" + bytes(12) + b"\4\0"
    layout(root / "task", {"pom.xml": "", "target/app": ELF, "target/a.o": "text", "target/core": core})
    purge(root)
    assert restored(root / "task/target") == {"a.o", "core"}


def test_a_declared_tasks_root_excuses_big_files_and_still_saves_small_ones(root, home):
    files = {"builds/image": 20 * MB, "builds/page.html": "x"}
    declared, found = layout(root / "task", files) / "builds", layout(home / "scratch/a", files) / "builds"
    assert items()[found].has_objection("unproven")
    assert "20 MB has no way back" in hygiene("purge", root).stdout
    assert purge(root)[declared].outcome == "deleted"
    assert restored(declared) == {"page.html"}


def test_a_database_copy_is_never_saved_and_a_projects_database_needs_review(root):
    copy = layout(root / "task", ["pgdata/PG_VERSION"]) / "pgdata"
    own = layout(repository(root / "shop", **{".gitignore": "pgdata"}), ["pgdata/base/1"]) / "pgdata"
    assert items(root)[own].has_objection("database")
    results = purge(root)
    assert (results[copy].outcome, results[copy].shelf, own.exists()) == ("deleted", "", True)


def test_a_figure_is_net_of_what_is_saved(root):
    folder = layout(root / "task", {"pom.xml": "", "target/text": 3 * MB, "target/app": ELF + bytes(5 * MB)})
    document = as_json("purge", root)
    (item,) = (it for it in document["items"] if it["path"] == str(folder / "target"))
    figures = item["size_bytes"], item["saves_bytes"], item["frees_bytes"], document["estimate"]["high_bytes"]
    assert [round(each / MB) for each in figures] == [8, 3, 5, 5]


@pytest.mark.parametrize("how", ["unlisted", "moved in", "manifest edited", "origin gone"])
def test_a_package_is_proven_only_as_its_manager_installed_it(root, how):
    modules = installed(root / "task", {"index.js": "x", "lib/a.js": "x"})
    if how == "unlisted":
        expected = {"fork/package.json", "fork/index.js"}
        layout(modules, expected)
    elif how == "moved in":
        expected = {"pkg/lib/old.js"}
        age(write(age(modules) / "pkg/lib/old.js").parent), age(modules / "pkg/lib/old.js", 300)
    elif how == "manifest edited":
        expected = {"pkg/package.json"}
        age(modules / "pkg/package.json", 20)
    else:
        expected = {"pkg/package.json", "pkg/index.js", "pkg/lib/a.js"}
        record = {"packages": {"node_modules/pkg": {"version": "1.0.0", "resolved": "file:../sdk.tgz"}}}
        layout(modules, {".package-lock.json": json.dumps(record)})
    purge(root)
    assert restored(modules) == expected | {".package-lock.json"}


def test_a_wheel_that_an_environment_came_from_does_not_go_with_it(root):
    wheel, info = (
        write(root / "b/builds/x-1-py3-none-any.whl"),
        ".venv/lib/python3/site-packages/x-1.dist-info",
    )
    origin = json.dumps({"url": wheel.as_uri(), "archive_info": {}})
    layout(root / "a", {"requirements.txt": "", ".venv/pyvenv.cfg": "", f"{info}/direct_url.json": origin})
    assert set(purge(age(root))) == {root / "a/.venv", root / "control/node_modules"}


def test_only_a_sessions_task_output_is_proven(tmp_path):
    temp = tmp_path / f"tmp/claude-{os.getuid()}"
    session = layout(temp / "-app" / SESSION, {"tasks/a.output": 20 * MB, "scratchpad/report.md": "x"})
    installed(session / "scratchpad/repro", {"big": 20 * MB})
    age(temp)
    assert purge()[session].way_back == f"hygiene restore {session}"
    assert restored(session) == {"scratchpad/report.md", "scratchpad/repro/node_modules/.package-lock.json"}


def test_what_does_not_fit_a_caches_layout_is_saved(home):
    cache = layout(home / ".npm/_cacache", {"content-v2/sha512/aa/bb/cc": 20 * MB, "content-v2/mine": "x"})
    configure('[caches]\nmax_age = "30d"')
    purge()
    assert restored(cache) == {"content-v2/mine"}


def test_a_worktrees_small_build_output_is_saved_and_its_copies_need_no_review(root, tmp_path):
    copies = {f"media/{number}.db": str(number) for number in range(250)}
    main = layout(repository(tmp_path / "main", **{".gitignore": "dist\nmedia\n"}), copies)
    tree = layout(worktree(main, root / "tree"), copies | {"dist/app.js": "built"})
    changed = layout(worktree(main, root / "changed"), copies | {"media/249.db": "new"})
    survives(root, changed, "review", "media/249.db")
    assert not tree.exists() and restored(tree) >= {*copies, "dist/app.js"}


@pytest.mark.parametrize("manifest", ["composer.json", "pubspec.yaml", "build.zig", "mix.exs", "a.csproj"])
def test_a_tagged_project_is_no_cache(root, manifest):
    layout(root / "task/cache-lib", {"CACHEDIR.TAG": TAG, manifest: "{}"})
    assert set(items(age(root))) == {root / "control/node_modules"}


def test_scratch_that_another_version_control_names_needs_review(root):
    needs("hg")
    task = layout(root / "task", ["Podfile", "Pods/Lib/lib.m"])
    assert not os.system(f"cd '{task}' && hg init && hg add -q")
    survives(age(root), task / "Pods", "review", "not git")


def test_a_tool_that_is_marked_complete_keeps_its_packages(root):
    modules = installed(root / "tools/lint/3.2/x64", {})
    write(root / "tools/lint/3.2/x64.complete")
    survives(age(root), modules, "keep", "installed program")


def test_data_that_is_named_like_a_log_is_no_log(tmp_path):
    data = {
        "redo01.log": b"\1\0\2",
        "edits_0001": b"\xff\0\0\1",
        "queue/000003.log": "",
        "queue/CURRENT": "x",
    }
    logs = {"app.log": "x", "emptied.log": b"\0\0text", "app.log.1.gz": b"\x1f\x8b\0\1"}
    configure(logs=layout(tmp_path / "logs", data | logs))
    assert set(purge()) == {Path(tmp_path, "logs", name) for name in logs}
