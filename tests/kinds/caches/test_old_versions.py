"""A program's old versions are known by their names. Only a mark deletes one."""

import json

import pytest

from helpers import (
    CRITICAL,
    MB,
    age,
    configure,
    du,
    hygiene,
    items,
    layout,
    look,
    purge,
    python,
    repository,
    write,
)
from hygiene_tui.actions import delete
from hygiene_tui.core.report import Outcome

ACME = ".local/share/acme/versions"
NUMBERS = ("1.0.5", "1.0.21", "1.0.100")


def versions(folder, file="bin/acme", names=NUMBERS):
    """Install them in this order, days apart."""
    for days, name in enumerate(reversed(names), 20):
        program = folder / name / file
        if file == "package.json":
            write(program, json.dumps({"name": "@github/copilot", "version": name}))
        else:
            write(program, MB).chmod(0o755)
        age(folder / name, days)
    return [folder / name for name in names]


def offered():
    return {path for path, item in items().items() if item.verdict != "keep"}


@pytest.mark.parametrize(
    ("folder", "file", "name"),
    [
        (".copilot/pkg/universal", "package.json", "{}"),
        (".codex/packages/standalone/releases", "codex", "{}-x86_64-unknown-linux-musl"),
        (".grok/downloads", "", "grok-{}-linux-x64"),
        (".factory", "bin/helper", "v{}"),
        (ACME, "bin/acme", "{}"),
        (ACME, "", "{}"),
        (".acme-cli/releases", "acme", "acme-v{}"),
        (".cache/acme", "", "acme_{}_amd64"),
        (".local/share/cursor-agent/versions", "cursor-agent", "202{}-7ae6800"),
    ],
)
def test_the_old_ones_are_offered_and_go_when_marked(folder, file, name, home):
    *old, newest = versions(home / folder, file, [name.format(number) for number in NUMBERS])
    assert offered() == set(old)
    results = purge(marked=old)
    assert {path: result.outcome for path, result in results.items()} == dict.fromkeys(old, Outcome.DELETED)
    assert list(newest.parent.iterdir()) == [newest]


@pytest.mark.parametrize(
    ("folder", "file", "name"),
    [
        (".nvm/versions/node", "bin/node", "v{}"),
        (".pyenv/versions", "bin/python", "{}"),
        (".rustup/toolchains", "bin/rustc", "{}-x86_64-unknown-linux-gnu"),
        (".asdf/installs/acme", "bin/acme", "{}"),
        (".local/share/mise/installs/acme", "bin/acme", "{}"),
        (".julia/juliaup", "bin/julia", "julia-{}"),
        (".unheard-of/versions", "bin/ruby", "{}"),
        (".nuget/packages/acme", "acme", "{}"),
        (".claude/plugins/cache/market/lint", "bin/lint", "{}"),
        (".claude/backups", "bin/claude", "{}"),
        (".claude/exports", "run.sh", "202{}"),
        (".claude/hooks", "", "guard-{}.sh"),
        (".claude/evals", "run.py", "{}"),
        (".acme/docs", "acme", "{}"),
        (".acme/runs", "acme", "run-{0[4]}{0[0]}"),
        ("code/acme/releases", "acme", "{}"),
        ("Downloads", "", "acme-{}"),
    ],
)
def test_what_is_meant_to_be_there_is_not_offered(folder, file, name, home):
    versions(home / folder, file, [name.format(number) for number in NUMBERS])
    control = versions(home / ACME)
    assert offered() == set(control[:2])


def test_data_and_checkouts_are_not_offered(home):
    layout(home / ".codex/evals", [f"{number}/results.csv" for number in NUMBERS])
    versions(repository(home / ".codex/mine") / "releases", "codex")
    is_checkout, holds_one, plain, _ = versions(home / ACME, names=("0.1", "0.2", "0.3", "0.4"))
    age(repository(is_checkout), 50)
    repository(holds_one / "share/work")
    age(holds_one, 50)
    assert offered() == {plain}


def test_the_highest_and_the_last_installed_of_each_series_stay(home):
    names = ("1.9.0", "1.10.0", "1.8.0", "2.0.0-beta.9", "2.0.0-beta.10", "1.0.0-arm64")
    old, _, _, old_beta, _, _ = versions(home / ACME, names=names)
    layout(home / ACME / "3.0.0", ["download.part"], days=1)
    assert offered() == {old, old_beta}


def test_one_that_anything_names_or_uses_stays(home, spawn):
    top, names = (home / ACME).parent, [f"1.0.{number}" for number in range(1, 13)]
    installed = versions(home / ACME, names=names)
    (top / "versions/current").symlink_to("1.0.2")
    write(top / "latest", "v1.0.3\n")
    write(top / "install.json", '{"version": "1.0.4"}')
    write(top / "bin/acme", '#!/bin/sh\nexec "${0%/*}/../versions/1.0.5/bin/acme"\n').chmod(0o755)
    write(home / ".local/bin/acme", f"#!/bin/sh\nV=1.0.6\nexec {top}/versions/$V/bin/acme\n").chmod(0o755)
    (home / ".local/bin/other").symlink_to(installed[6] / "bin/acme")
    spawn(*python(f"file = open({str(installed[7] / 'bin/acme')!r})"))
    (installed[-1] / "assets").symlink_to(installed[8] / "bin")
    write(top / "stable", "1.0.10")
    write(top / "update.log", " ".join(names))
    assert offered() == {installed[0], installed[10]}


def test_a_rollback_after_the_preview_keeps_it(home):
    old, *_ = versions(home / ACME)
    result = purge(marked=[old], meanwhile=lambda: (old.parent / "current").symlink_to(old))[old]
    assert (result.outcome, old.exists()) == (Outcome.SKIPPED, True)


def test_no_bulk_selection_takes_one_and_an_added_file_comes_back(home):
    old, *_ = versions(home / ".codex/releases", "codex")
    note = write(old / "notes.md", "mine")
    age(old, 50), note.touch()
    configure(f'[caches]\nmax_age = "1d"\n{CRITICAL}[guard]\nreclaim = true\n')
    hygiene("alert")
    assert purge(older_than=0) == {}
    item = items()[old]
    assert (item.verdict, item.may_be_planned, item.may_go_early, item.way_back) == (
        "review",
        False,
        False,
        None,
    )
    assert purge(marked=[old])[old].outcome is Outcome.DELETED
    hygiene("restore", old, "--yes")
    assert note.read_text() == "mine"


def test_versions_in_an_agents_home_are_walked_and_counted_once(home):
    top = layout(home / ".codex", {"state.sqlite": MB})
    versions(top / "releases", "codex")
    found = look().found
    assert sum(task.size for task in found.tasks) == found.sizes[str(top)] == du(top)
    assert sum(node.files for walk in found.walks.values() for node in walk.nodes.values()) == 4


def test_a_skipped_preset_is_not_searched(home):
    versions(home / ".codex/releases", "codex")
    configure('[presets]\nskip = ["codex"]')
    assert items() == {}


@pytest.mark.parametrize("folder", [ACME, ".codex/releases"])
def test_the_rest_of_an_interrupted_purge_is_offered_again(folder, home, monkeypatch):
    old, newest = versions(home / folder, names=NUMBERS[:2])

    def fail(*_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(delete, "empty_folder", fail)
        assert purge(marked=[old])[old].outcome is Outcome.FAILED
    (rest,) = offered()
    purge(marked=[rest])
    assert list(newest.parent.iterdir()) == [newest]
