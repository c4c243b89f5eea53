"""Old versions, builds whose workspace is gone, and removed worktrees. Only a person deletes them."""

import os
import plistlib
import pwd
import shutil
from pathlib import Path

import pytest

from helpers import (
    CRITICAL,
    MB,
    age,
    configure,
    git,
    hygiene,
    installed,
    items,
    layout,
    purge,
    python,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Outcome
from hygiene_tui.system import host

OPT_IN = '[caches]\nmax_age = "1d"\n'
ELF = b"\x7fELF" + bytes(12) + b"\x02" + bytes(200_000)
OLD, NEW = "a" * 40, "b" * 40
CLAUDE = ".local/share/claude/versions"
CHROME, CYPRESS = ".cache/puppeteer/chrome/linux-131.0.6778.85", ".cache/Cypress/13.6.0"
# The folder, an old version, the latest, and a file in each.
VERSIONS = [
    (CLAUDE, "2.1.9", "2.1.10", ""),
    (".vscode-server/bin", OLD, NEW, "node"),
    (".vscode-server-insiders/cli/servers", f"Insiders-{OLD}", f"Insiders-{NEW}", "server/node"),
    (".cursor-server/bin/linux-x64", OLD, NEW, "node"),
    (".cursor-server/cli/servers", f"Stable-{OLD}", f"Stable-{NEW}", "server/node"),
]


def verdicts(*paths):
    found = items()
    return [found[path].verdict for path in paths]


def goes(path):
    return purge(marked=[path])[path].outcome is Outcome.DELETED and not path.exists()


def version(path, file="", days=40):
    write(path / file, ELF)
    return age(path, days)


def output_base(home, workspace, name="a"):
    files = {"DO_NOT_BUILD_HERE": str(workspace), "execroot/_main/bazel-out/k8/bin/app.a": 20 * MB}
    return layout(home / ".cache/bazel/_bazel_dev" / (name * 32), files)


@pytest.mark.parametrize(("folder", "old", "new", "file"), VERSIONS)
def test_an_old_version_goes_when_marked_and_the_latest_stays(folder, old, new, file, home):
    old, new = version(home / folder / old, file, 50), version(home / folder / new, file)
    assert verdicts(old, new) == ["review", "keep"]
    assert items()[old].saving.size == 0
    assert goes(old)


def test_a_version_that_a_link_a_script_a_process_or_a_lock_names_stays(home, spawn):
    linked, named, open_, locked, crashed, _ = (
        version(home / CLAUDE / f"2.1.{n}", days=9 - n) for n in range(6)
    )
    write(home / ".local/bin/old-claude", f'#!/bin/sh\nexec {named} "$@"\n')
    (home / ".local/bin/claude").symlink_to(linked)
    process = spawn(*python(f"file = open({str(open_)!r})"))
    write(home / ".local/state/claude/locks/2.1.3.lock", f'{{"pid": {process.pid}}}')
    write(home / ".local/state/claude/locks/2.1.4.lock", '{"pid": 99999999}')
    assert verdicts(linked, named, open_, locked, crashed) == [*["keep"] * 4, "review"]


def test_what_a_person_put_in_a_version_or_in_its_place_comes_back(home):
    old, _ = (version(home / ".vscode-server/bin" / name, "node", 50) for name in (OLD, NEW))
    note, script = write(old / "notes.md", "mine"), age(write(home / CLAUDE / "1.0.0", "mine"))
    age(old, 50), note.touch(), version(home / CLAUDE / "2.0.0", days=1)
    for path, file in ((old, note), (script, script)):
        purge(marked=[path])
        hygiene("restore", path, "--yes")
        assert file.read_text() == "mine"


@pytest.mark.parametrize(
    ("browser", "file", "text"),
    [
        (CYPRESS, "package-lock.json", '"node_modules/cypress": {\n      "version": "13.6.0",'),
        (CYPRESS, "yarn.lock", 'cypress@^13.1.0:\n  version "13.6.0"'),
        (CYPRESS, "yarn.lock", '"cypress@npm:^13.1.0":\n  version: 13.6.0'),
        (CYPRESS, "pnpm-lock.yaml", "  cypress@13.6.0:"),
        (CYPRESS, "node_modules/cypress/package.json", '"name": "cypress",\n  "version": "13.6.0"'),
        (CHROME, "node_modules/puppeteer-core/lib/cjs/puppeteer/revisions.js", "  chrome: '131.0.6778.85',"),
    ],
)
def test_a_browser_that_a_project_names_stays_even_if_named_after_the_preview(browser, file, text, home):
    browser = version(home / browser, "Cypress/program")
    project = repository(home / "code/shop")
    assert (items()[browser].verdict, items()[browser].may_be_planned) == ("review", False)
    result = purge(marked=[browser], meanwhile=lambda: write(project / file, text))[browser]
    assert (result.outcome, verdicts(browser)) == (Outcome.SKIPPED, ["keep"])
    write(project / file, text.replace("13", "14"))
    assert goes(browser)


def test_none_of_it_goes_unattended_whatever_the_settings(home):
    paths = [
        version(home / CLAUDE / "2.1.1", days=50),
        version(home / CHROME, "chrome-linux64/chrome"),
        version(home / CYPRESS, "Cypress/Cypress"),
        layout(home / ".cache/Homebrew/downloads", [f"{'c' * 64}--jq.bottle.tar.gz"]),
        output_base(home, home / "gone"),
        layout(repository(home / "code/shop") / ".git/wt/trash/cart-1790000000", ["app.js"]),
    ]
    version(home / CLAUDE / "2.1.2")
    control = layout(home / ".cache/pip", ["http-v2/a/b/c"])
    configure(f"{OPT_IN}{CRITICAL}[guard]\nreclaim = true\n", repos=home / "code")
    hygiene("alert")
    assert not control.exists()
    assert purge(older_than=0) == {}
    assert verdicts(*paths) == ["review"] * len(paths)
    assert all(map(goes, paths))


def test_an_output_base_whose_workspace_is_gone_goes_first_and_its_test_logs_come_back(home):
    main = repository(home / "code/shop")
    (main / ".worktrees").mkdir()
    live, orphan = output_base(home, main), output_base(home, main / ".worktrees/cart", "b")
    log = write(orphan / "execroot/_main/bazel-out/k8/testlogs/app/test.log", "failed")
    found = items()
    assert found[orphan].loss < found[live].loss
    assert (found[orphan].may_be_planned, found[orphan].loss) == (True, Loss.LEAK)
    assert str(main / ".worktrees/cart") in found[orphan].reason
    (main / "bazel-out").symlink_to(live / "execroot/_main/bazel-out")
    assert verdicts(live) == ["keep"]
    assert goes(orphan)
    hygiene("restore", orphan, "--yes")
    assert log.read_text() == "failed"


def test_a_workspace_that_may_be_on_an_unmounted_disk_is_not_gone(home):
    (home / "disk").mkdir()
    (home / "link").symlink_to("/Volumes/hygiene-test-disk")
    places = (home / "disk/shop", home / "link/shop", "/media/hygiene-test/disk/shop")
    assert (
        verdicts(*(output_base(home, place, name) for place, name in zip(places, "abc", strict=True)))
        == ["keep"] * 3
    )


def test_a_workspace_that_returns_after_the_preview_keeps_its_output_base(home):
    base = output_base(home, home / "shop")
    assert purge(marked=[base], meanwhile=(home / "shop").mkdir)[base].outcome is Outcome.SKIPPED


def test_derived_data_is_listed_by_project_once_one_is_gone_and_still_expires_whole(home, monkeypatch):
    monkeypatch.setattr(host, "MACOS", True)
    data, folders = home / "Library/Developer/Xcode/DerivedData", []
    for name in ("Live", "Gone"):
        project = layout(home / f"apps/{name}/{name}.xcodeproj", ["project.pbxproj"])
        record = {"info.plist": plistlib.dumps({"WorkspacePath": str(project)})}
        folders.append(layout(data / f"{name}-{'a' * 28}", record, days=3))
    assert list(items()) == [data]
    shutil.rmtree(home / "apps/Gone")
    assert {path: item.loss is Loss.LEAK for path, item in items().items()} == dict(
        zip(folders, (False, True), strict=True)
    )
    modules = layout(data / "ModuleCache.noindex", {"A1/Foundation.pcm": 20 * MB})
    assert (items()[modules].lost, items()[modules].may_be_planned) == (0, True)
    age(data, 3)
    configure(OPT_IN)
    assert list(purge()) == [data]


def test_a_removed_worktree_goes_only_by_a_mark_and_its_uncommitted_files_come_back(home):
    main = repository(home / "code/shop")
    tree = worktree(main, home / "cart")
    installed(tree, {"big.js": 20 * MB})
    write(tree / "draft.py", "mine")
    trash = main / ".git/wt/trash/cart-1790000000"
    os.renames(tree, trash)
    git(main, "worktree", "prune")
    item = items()[trash]
    assert (item.verdict, item.may_be_planned, item.lost, item.frees > 19 * MB) == ("review", False, 0, True)
    assert goes(trash)
    assert hygiene("restore", trash, "--yes").returncode == 0
    assert (trash / "draft.py").read_text() == "mine"


@pytest.mark.mounts
def test_roots_yarn_cache_is_listed_only_from_the_accounts_own_home(home, monkeypatch):
    cache = layout(small_disk(Path("/usr/local/share")) / ".cache/yarn", ["v6/npm-a/b"])
    configure(OPT_IN)
    assert items() == {}
    account = pwd.getpwuid(os.getuid())
    monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd((*account[:5], str(home), account[6])))
    assert {path: item.verdict for path, item in items().items()} == {cache: "review"}


def test_an_edit_in_a_bazel_download_comes_back_though_another_was_fetched_later(home):
    base = output_base(home, home / "gone")
    external = layout(base / "external", ["zlib+/a.c", "@zlib+.marker", "zlib-mine/a.c"], days=30)
    age(write(external / "zlib+/patched.c"), 20)
    age(layout(external / "abseil+", ["a.cc"]), 10), age(write(external / "@abseil+.marker"), 10)
    assert goes(base)
    hygiene("restore", base, "--yes")
    back = {str(path.relative_to(external)) for path in external.rglob("*.c*")}
    assert back == {"zlib+/patched.c", "zlib-mine/a.c"}


def test_the_placeholder_of_a_failed_update_is_not_the_latest_version(home):
    working, _ = version(home / CLAUDE / "2.1.1"), write(home / CLAUDE / "2.1.2", "")
    assert [objection.code for objection in items()[working].objections] == [Code.INSTALLED]
