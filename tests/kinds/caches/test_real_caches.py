"""Caches that the real npm, pnpm, uv and pip filled, and the projects that were installed from them."""

import shutil
from pathlib import Path

import pytest

from helpers import MB, age, configure, du, items, loop_disk, needs, purge
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Outcome
from packages import loads

PLACES = {
    "npm": ".npm/_cacache",
    "pnpm": ".local/share/pnpm/store/v*",
    "uv": ".cache/uv",
    "pip": ".cache/pip",
}


def publish(registry, tool, name, size=MB):
    needs(*([] if tool == "pip" else [tool]))
    return (registry.add_npm if "npm" in tool else registry.add_wheel)(name, size)


@pytest.mark.parametrize("tool", PLACES)
def test_a_cache_goes_when_marked_and_its_project_still_runs(tool, home, registry):
    project = registry.install(tool, home / "app", publish(registry, tool, "kept"))
    shutil.rmtree(registry.install(tool, home / "old", publish(registry, tool, "dropped", 3 * MB)))
    (cache,) = home.glob(PLACES[tool])
    item, before = items()[cache], du(cache)
    assert [objection.code for objection in item.objections] == ["not-owned"]
    assert item.may_be_planned
    assert purge() == {}
    assert purge(marked=[cache])[cache].outcome is Outcome.DELETED
    gone = before - (du(cache) if cache.exists() else 0)
    still_linked = MB if tool == "uv" else 0
    assert item.frees == pytest.approx(gone - still_linked, rel=0.05)
    assert item.frees > 2.9 * MB
    assert loads(project, "kept")


@pytest.mark.parametrize(
    ("tool", "variable", "inside"),
    [
        ("npm", "npm_config_cache", "_cacache"),
        ("pnpm", "PNPM_HOME", "store/v*"),
        ("uv", "UV_CACHE_DIR", "../.moved"),
        ("pip", "PIP_CACHE_DIR", "../.moved"),
    ],
)
def test_a_cache_is_found_where_its_variable_puts_it(tool, variable, inside, home, registry, monkeypatch):
    monkeypatch.setenv(variable, str(home / ".moved"))
    registry.install(tool, home / "app", publish(registry, tool, "kept"))
    (cache,) = (home / ".moved").glob(inside)
    assert items()[cache.resolve()].verdict == "review"


def test_the_pnpm_store_is_pruned_after_the_node_modules_in_the_same_plan(home, registry):
    task = registry.install("pnpm", home / "tasks/one", publish(registry, "pnpm", "big", 3 * MB))
    dlx = home / ".cache/pnpm/dlx/server/pkg"
    dlx.mkdir(parents=True)
    age(home)
    configure('[caches]\nmax_age = "30d"', tasks=task.parent)
    (store,) = home.glob(PLACES["pnpm"])
    assert items()[store].frees < MB / 10
    results = purge()
    assert list(results) == [task / "node_modules", store]
    assert {result.outcome for result in results.values()} == {Outcome.DELETED}
    assert not list(store.glob("files/*/*"))
    assert dlx.exists()


@pytest.mark.parametrize(
    ("tool", "option"), [("uv", "--link-mode=symlink"), ("pnpm", "--config.enable-global-virtual-store=true")]
)
def test_an_environment_of_links_keeps_its_cache_even_if_made_after_the_preview(
    tool, option, home, registry, monkeypatch
):
    monkeypatch.delenv("CI", raising=False)  # pnpm makes no links there
    project = registry.install(tool, home / "tasks/one", publish(registry, tool, "kept"), options=[option])
    configure(tasks=home / "tasks")
    (cache,) = home.glob(PLACES[tool])
    assert (items()[cache].verdict, items()[cache].has_objection(Code.LINKED_TO)) == ("keep", True)
    hidden = project.rename(home / ".hidden")
    assert purge(marked=[cache], meanwhile=lambda: hidden.rename(project))[cache].outcome is Outcome.SKIPPED
    assert loads(project, "kept")


def test_a_server_run_by_npx_keeps_its_own_package_and_no_other(home, registry, spawn):
    for name in ("server", "other"):
        registry.run(home, "npx", "-y", publish(registry, "npm", name))
    server, other = (next(home.glob(f".npm/_npx/*/node_modules/.bin/{name}")) for name in ("server", "other"))
    spawn(server, "stay")
    found = items()
    assert found[server.parents[2]].has_objection(Code.IN_USE)
    assert found[other.parents[2]].verdict == "review"


def test_a_program_run_by_uv_keeps_its_cache(home, registry, spawn):
    publish(registry, "uv", "kept")
    code = "import kept; print('ready', flush=True); input()"
    process = spawn("uv", "run", "-q", "--with", "kept", "python", "-c", code)
    assert process.said == "ready"
    assert items()[Path(home, ".cache/uv")].has_objection(Code.IN_USE)
    process.communicate("\n")


@pytest.mark.mounts
def test_a_pnpm_store_does_not_claim_what_projects_hold_as_clones(tmp_path, registry, monkeypatch):
    disk, cloning = loop_disk(tmp_path / "disk", "xfs"), ["--package-import-method=clone"]
    monkeypatch.setenv("PNPM_HOME", str(disk / "pnpm"))
    project = registry.install(
        "pnpm", disk / "app", publish(registry, "pnpm", "kept", 9 * MB), options=cloning
    )
    shutil.rmtree(registry.install("pnpm", disk / "old", publish(registry, "pnpm", "dropped", 3 * MB)))
    (store,) = disk.glob("pnpm/store/v*")
    item = items()[store]
    assert item.size == pytest.approx(du(store), rel=0.01)
    assert (item.size > 12 * MB, round(item.frees / MB)) == (True, 3)
    assert purge(marked=[store])[store].outcome is Outcome.DELETED
    assert loads(project, "kept")
