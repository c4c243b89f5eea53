"""What becomes of the unproven part of an item, and what the figures say about it."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from helpers import (
    DAY,
    MB,
    SESSION,
    age,
    as_json,
    configure,
    fill,
    hygiene,
    installed,
    items,
    layout,
    needs,
    published,
    purge,
    repository,
    small_disk,
    state_of,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.store.shelves import read_contents

ELF = b"\x7fELF" + bytes(12) + b"\3\0"
TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def restored(path):
    assert hygiene("restore", path, "--yes").returncode == 0
    return {str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()}


def saved_by(result):
    assert result.outcome == "deleted", result.detail
    contents = read_contents(f"{os.environ['XDG_STATE_HOME']}/hygiene/shelves/{result.shelf}")
    return {entry.name for entry in contents.entries if entry.sha256}


def test_a_big_unproven_part_asks_a_person_and_says_what_is_lost(root):
    target = layout(root / "task", {"pom.xml": "", "target/blob": 11 * MB, "target/note": "x"}) / "target"
    item = items(root)[target]
    assert (item.may_be_planned, item.saving.lost // MB, item.saving.size < MB) == (False, 11, True)
    survives(root, target, "review", Code.UNPROVEN, naming="blob")
    purge(root, marked=[target])
    assert restored(target) == {"note"}


def test_compiled_files_are_proven_by_their_bytes_and_their_place(root):
    core = b"\x7fELF" + bytes(12) + b"\4\0"
    files = {"classes/app": ELF, "classes/a.o": "text", "classes/core": core, "lib/vendor.so": ELF}
    files |= {"shop-1.0.jar": ELF, "vendor-1.0.jar": ELF}
    record = {"maven-archiver/pom.properties": "artifactId=shop\nversion=1.0\n"}
    layout(root / "task/target", files | record)
    purge(layout(root, ["task/pom.xml"]))
    assert restored(root / "task/target") & files.keys() == files.keys() - {"classes/app", "shop-1.0.jar"}


def test_a_dotnet_build_is_proven_by_its_list_of_outputs(root):
    listed = {"obj/Debug/net8.0/a.csproj.FileListAbsolute.txt": "/old/place/bin/Debug/net8.0/a.dll\r\n"}
    layout(
        root / "task", {"a.csproj": "", "bin/Debug/net8.0/a.dll": ELF, "bin/Debug/net8.0/b.dll": ELF} | listed
    )
    purge(root)
    assert restored(root / "task/bin") == {"Debug/net8.0/b.dll"}


def test_a_declared_tasks_root_excuses_big_files_and_still_saves_small_ones(root, home):
    files = {"builds/image": 20 * MB, "builds/page.html": "x"}
    declared, found = layout(root / "task", files) / "builds", layout(home / "scratch/a", files) / "builds"
    assert items()[found].has_objection(Code.UNPROVEN)
    assert "20 MB has no way back" in hygiene("purge", root).stdout
    assert purge(root)[declared].outcome == "deleted"
    assert restored(declared) == {"page.html"}


def test_a_database_copy_is_never_saved_and_a_projects_database_needs_review(root):
    copy = layout(root / "task", ["pgdata/PG_VERSION"]) / "pgdata"
    own = layout(repository(root / "shop", **{".gitignore": "pgdata"}), ["pgdata/base/1"]) / "pgdata"
    assert items(root)[own].has_objection(Code.DATABASE)
    results = purge(root)
    assert (results[copy].outcome, results[copy].shelf, own.exists()) == ("deleted", "", True)


def test_a_figure_is_net_of_what_is_saved(root):
    folder = layout(
        root / "task", {"pom.xml": "", "target/text": 3 * MB, "target/classes/app": ELF + bytes(5 * MB)}
    )
    document = as_json("purge", root)
    (item,) = (entry for entry in document["items"] if entry["path"] == str(folder / "target"))
    figures = item["size_bytes"], item["saves_bytes"], item["frees_bytes"], document["estimate"]["high_bytes"]
    assert [round(figure / MB) for figure in figures] == [8, 3, 5, 5]


def edit_in_secret(path):
    """Change it without changing its size or its time."""
    was = path.stat()
    path.write_bytes(b"!" + path.read_bytes()[1:])
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


def without_npms_cache(home):
    shutil.rmtree(home.parent / "npm-cache")


@pytest.mark.parametrize(
    "how", ["edited", "unlisted", "moved in", "manifest edited", "origin gone", "no cache"]
)
def test_a_package_is_proven_only_as_its_manager_installed_it(root, home, how):
    modules = installed(root / "task", {"index.js": "x", "lib/a.js": "x"})
    expected = {"pkg/package.json", "pkg/index.js", "pkg/lib/a.js"}
    if how == "edited":
        expected = {"pkg/lib/a.js"}
        edit_in_secret(modules / "pkg/lib/a.js")
    elif how == "unlisted":
        expected = {"fork/package.json", "fork/index.js"}
        layout(modules, expected)
    elif how == "moved in":
        expected = {"pkg/lib/old.db"}
        age(write(modules / "pkg/lib/old.db").parent), age(modules / "pkg/lib/old.db", 300)
    elif how == "manifest edited":
        age(write(modules / "pkg/package.json", '{"version": "1.0.0", "type": "module"}'))
    elif how == "origin gone":
        record = {"packages": {"node_modules/pkg": {"version": "1.0.0", "resolved": "file:../sdk.tgz"}}}
        layout(modules, {".package-lock.json": json.dumps(record)})
    else:
        without_npms_cache(home)
    assert saved_by(purge(root)[modules]) == expected | {".package-lock.json"}


def test_each_install_in_one_task_is_hashed_before_it_goes(root):
    packages = [installed(root / "task" / name, {"index.js": name}) for name in "abc"]
    for modules in packages:
        edit_in_secret(modules / "pkg/index.js")
    results = purge(age(root))
    assert all("pkg/index.js" in saved_by(results[modules]) for modules in packages)


def test_a_known_edit_is_saved_at_any_size_and_a_declaration_lets_other_big_files_go(root):
    modules = installed(root / "task", {"bundle.js": 12 * MB})
    edit_in_secret(modules / "pkg/bundle.js")
    layout(modules, {".cache/blob": 2 * MB})
    assert saved_by(purge(root)[modules]) == {"pkg/bundle.js", ".package-lock.json"}


def test_big_unchecked_packages_go_only_for_a_person_or_by_declaration(root, home):
    declared = installed(root / "task", {"big.js": 20 * MB})
    found = installed(home / "scratch/a", {"big.js": 20 * MB, "index.js": "x"})
    without_npms_cache(home)
    age(found / "pkg/index.js", 30)
    item = items()[found]
    assert (item.has_objection(Code.UNCHECKED), item.may_be_planned, item.may_go_early) == (True, True, False)
    assert "20 MB is not checked for edits" in hygiene("purge", "--free", "900PB").stdout
    assert saved_by(purge(marked=[found])[found]) == {"pkg/index.js", ".package-lock.json"}
    assert purge(root)[declared].outcome == "deleted"


def test_a_cache_goes_after_the_installs_that_it_proves(root, home):
    modules = installed(home / ".npm/_npx/aa", {"big.js": 20 * MB})
    (home.parent / "npm-cache/_cacache").rename(home / ".npm/_cacache")
    age(write(modules.parent / "package.json", "{}").parents[2])
    configure('[caches]\nmax_age = "30d"')
    results = purge()
    assert list(results) == [modules.parent, home / ".npm/_cacache"]
    assert "node_modules/pkg/big.js" not in saved_by(results[modules.parent])


def test_a_tarball_that_is_too_big_to_save_is_held_for_its_recipe(root, tmp_path):
    modules = installed(root / "task", {"big.js": 20 * MB})
    (tarball,) = (path for path in (tmp_path / "npm-cache").rglob("*") if path.is_file())
    source = age(write(tmp_path / "temp/sdk/sdk.tgz", tarball.read_bytes()).parent) / "sdk.tgz"
    record = {"packages": {"node_modules/pkg": {"version": "1.0.0", "resolved": f"file:{source}"}}}
    layout(modules, {".package-lock.json": json.dumps(record)})
    configure(tasks=root, temp=age(tmp_path / "temp"))
    assert saved_by(purge()[modules]) == {".package-lock.json"}
    assert items()[source.parent].has_objection(Code.SHELF_NEEDS_IT)


def test_evidence_in_declared_scratch_is_saved_past_the_limit(root):
    shots = {f"shots/{number}.png": 900_000 for number in range(14)}
    others = {f"parts/{number}.bin": 900_000 for number in range(14)}
    builds = layout(root / "task/builds", shots | others)
    saved = saved_by(purge(age(root))[builds])
    assert (saved >= shots.keys(), len(saved - shots.keys())) == (True, 11)


def test_declared_temp_is_saved_on_a_shelf_that_expires(tmp_path, root):
    folder = layout(tmp_path / "temp/job", {"report.md": "x", "state.db": "x", "bulk": 20 * MB})
    configure(temp=age(folder.parent), tasks=root)
    assert saved_by(result := purge()[folder]) == {"report.md", "state.db"}
    assert purge(clock=lambda: time.time() + 29 * DAY) == {}
    assert [path.name for path in purge(clock=lambda: time.time() + 31 * DAY)] == [result.shelf]


def test_a_temp_folder_that_is_itself_an_install_has_its_proof(tmp_path):
    modules = installed(tmp_path / "temp", {"a.js": 2 * MB, "b.js": 2 * MB})
    edit_in_secret(modules / "pkg/a.js")
    configure(temp=tmp_path / "temp")
    assert saved_by(purge()[modules]) == {"pkg/a.js", ".package-lock.json"}


def test_a_wheel_that_an_environment_came_from_does_not_go_with_it(root):
    wheel, info = (
        write(root / "b/builds/x-1-py3-none-any.whl"),
        ".venv/lib/python3/site-packages/x-1.dist-info",
    )
    origin = json.dumps({"url": wheel.as_uri(), "archive_info": {}})
    layout(root / "a", {"requirements.txt": "", ".venv/pyvenv.cfg": "", f"{info}/direct_url.json": origin})
    assert set(purge(age(root))) == {root / "a/.venv", root / "control/node_modules"}


def test_the_small_files_in_an_agents_temp_folder_are_saved(tmp_path):
    temp = tmp_path / f"tmp/claude-{os.getuid()}"
    files = {"tasks/a.output": 20 * MB, "tasks/b.output": "x", "scratchpad/report.md": "x"}
    session = layout(temp / "-app" / SESSION, files)
    installed(session / "scratchpad/repro", {"big": 20 * MB})
    age(temp)
    assert purge()[session].way_back == f"hygiene restore {session}"
    assert restored(session) == {"tasks/b.output", "scratchpad/report.md"}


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
    survives(root, changed, "review", Code.IGNORED_FILES, naming="media/249.db")
    assert not tree.exists() and restored(tree) >= {*copies, "dist/app.js"}


@pytest.mark.parametrize("manifest", ["composer.json", "pubspec.yaml", "build.zig", "mix.exs", "a.csproj"])
def test_a_tagged_project_is_no_cache(root, manifest):
    layout(root / "task/cache-lib", {"CACHEDIR.TAG": TAG, manifest: "{}"})
    assert set(items(age(root))) == {root / "control/node_modules"}


def test_scratch_that_another_version_control_names_needs_review(root):
    needs("hg")
    task = layout(root / "task", ["Podfile", "Pods/Lib/lib.m"])
    assert not os.system(f"cd '{task}' && hg init && hg add -q")
    survives(age(root), task / "Pods", "review", Code.MAYBE_TRACKED)


def test_a_tool_that_is_marked_complete_keeps_its_packages(root):
    modules = installed(root / "tools/lint/3.2/x64", {})
    write(root / "tools/lint/3.2/x64.complete")
    survives(age(root), modules, "keep", Code.INSTALLED)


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


def test_yarns_project_cache_goes_after_the_packages_and_unattended_only_once_named(root):
    zips = (
        layout(root / "task", ["yarn.lock", f".yarn/cache/a-npm-1.0.0-{'0' * 10}-10c0.zip"]) / ".yarn/cache"
    )
    modules = installed(root / "task", {})
    assert (items(root)[zips].is_bulk_approvable, items(root)[zips].saving.size) == (True, 0)
    configure('[[scratch]]\nname = "cache"\nbeside = ["install-state.gz"]', tasks=root)
    assert list(purge())[-2:] == [modules, zips]


@pytest.mark.mounts
def test_nothing_goes_while_the_disk_of_its_shelf_and_recipe_is_full(root, tmp_path, monkeypatch):
    modules, state = installed(root / "task", {"big.js": 2 * MB}), small_disk(tmp_path / "state", "2m")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    fill(state)
    before = state_of(modules)
    assert (purge(root)[modules].outcome, state_of(modules)) == ("failed", before)


def test_a_workspaces_members_go_before_the_folder_that_has_their_record(root, home):
    top, member = (
        installed(root / "task", {}),
        layout(root / "task/packages/a/node_modules/lib", {"package.json": "{}", "a.js": 2 * MB}),
    )
    integrity = published(member, home.parent / "npm-cache", home / ".npmrc")
    record = {"packages": {"packages/a/node_modules/lib": {"integrity": integrity}}}
    write(top / ".package-lock.json", json.dumps(record))
    edit_in_secret(member / "a.js")
    assert saved_by(purge(age(root))[member.parent]) == {"lib/a.js"}


def test_code_that_is_added_to_an_install_is_saved_in_a_declared_root(root):
    modules, added = installed(root / "task", {}), {"pkg/chunk.js": 2 * MB, "mine/bundle.js": 2 * MB}
    for name, size in (added | {"pkg/downloaded.bin": 2 * MB}).items():
        age(write(modules / name, size), 30)
    for folder in (modules, modules / "pkg", modules / "mine"):
        os.utime(folder, (time.time() - 30 * DAY,) * 2)
    assert saved_by(purge(root)[modules]) == {*added, ".package-lock.json"}


@pytest.mark.parametrize(("size", "is_saved"), [(MB, True), (20 * MB, False)])
def test_what_an_install_script_compiled_goes_and_is_saved_if_it_fits(home, size, is_saved):
    modules = installed(home / "code/app", {"package.json": '{"scripts": {"install": "make"}}'})
    layout(modules, {"pkg/program": ELF + bytes(size), "pkg/build/Release/obj/a.o": ELF})
    configure(repos=age(repository(home / "code/app")).parent)
    assert saved_by(purge(marked=[modules])[modules]) - {".package-lock.json"} == (
        {"pkg/program"} if is_saved else set()
    )


@pytest.mark.parametrize(
    ("days", "verdict", "in_bulk"), [(40, "purge", True), (3, "review", True), (0, "review", False)]
)
def test_a_cache_waits_for_the_declared_installs_that_it_proves(root, home, days, verdict, in_bulk):
    installed(root / "task", {"big.js": 20 * MB}, days)
    cache = home / ".npm/_cacache"
    cache.parent.mkdir()
    age((home.parent / "npm-cache/_cacache").rename(cache))
    configure('[caches]\nmax_age = "30d"', tasks=root)
    assert (items()[cache].verdict, items()[cache].may_be_planned) == (verdict, in_bulk)


def test_shelve_says_when_packages_are_not_checked(home):
    tree = worktree(repository(home / "code/app"), home / "code/tree")
    installed(tree, {"big.js": 20 * MB})
    without_npms_cache(home)
    assert "20 MB of packages is not checked for edits" in hygiene("shelve", tree, "--dry-run").stdout


@pytest.mark.mounts
def test_declared_temp_makes_room_for_its_own_shelf(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "32m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    folder = layout(disk / "temp/job", {"report.md": "x", "bulk": 20 * MB})
    configure(temp=age(folder.parent))
    fill(disk)
    assert saved_by(purge()[folder]) == {"report.md"}
