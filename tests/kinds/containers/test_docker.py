"""Against a real Docker engine."""

import asyncio
import time
from contextlib import closing
from pathlib import Path

import pytest
from dockerd import id_of, running

from driver import dashboard
from helpers import DAY, LOW, MB, as_json, configure, hygiene, items, look, open_context, purge, write
from hygiene_tui.actions import delete
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.ledger import total
from hygiene_tui.core.objection import Code
from hygiene_tui.engine import plans
from hygiene_tui.engine.services import containers_hint
from hygiene_tui.features.explorer import disk_tile
from hygiene_tui.features.settings import toggle_protection
from hygiene_tui.system import container_engine

ENABLED = "[containers]\nenabled = true\n"
IDLE, RECENT = Path("build-cache:idle"), Path("build-cache:recent")


@pytest.fixture(scope="module")
def shared_engine():
    with running() as engine:
        yield engine


@pytest.fixture
def docker(shared_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", shared_engine.address)
    configure(ENABLED)
    yield shared_engine
    shared_engine.empty()


def in_a_week():
    return time.time() + 8 * DAY


def protect(path):
    with closing(open_context()) as context:
        toggle_protection(context, [str(path)])


def records():
    return {held.id: held for held in container_engine.read_contents().objects if held.type == "build-cache"}


def outcomes(results):
    return {path: result.outcome for path, result in results.items()}


def megabytes(size):
    return round(size / MB)


def test_a_deep_build_cache_is_one_item_and_goes_in_one_purge(docker, monkeypatch):
    docker("rmi", id_of(docker.build("abcdefgh", buildkit=True)))
    assert (list(items()), purge()) == ([RECENT], {})
    monkeypatch.setattr(delete, "_RECORDS_AT_ONCE", 3)
    sizings, real = [], container_engine._cache_and_volumes
    monkeypatch.setattr(
        container_engine, "_cache_and_volumes", lambda *arguments: sizings.append(1) or real(*arguments)
    )
    assert outcomes(purge(clock=in_a_week)) == {IDLE: "deleted"}
    assert len(sizings) == 2, "the preview and one recheck"
    assert records() == {}


def test_only_idle_build_cache_goes_and_not_what_newer_cache_rests_on(docker):
    docker.build("abc", "mine:1", buildkit=True)
    between, old = time.time(), records()
    docker.build("abd", "mine:2", buildkit=True)
    before = records()
    assert outcomes(purge(clock=lambda: between + 7 * DAY)) == {IDLE: "deleted"}
    gone = before.keys() - records().keys()
    assert gone <= old.keys()
    assert all(before[key].last_used < between for key in gone)
    assert sum(record.is_in_an_image for record in records().values()) == 3


def test_build_cache_that_was_used_since_the_preview_stays(docker):
    docker.build("a", "mine:1", buildkit=True)
    results = purge(clock=in_a_week, meanwhile=lambda: docker.build("ab", "mine:2", buildkit=True))
    assert outcomes(results) == {IDLE: "skipped"}
    assert sum(record.is_in_an_image for record in records().values()) == 2


def test_a_protected_record_stays_with_its_parents_and_a_protected_row_covers_all(docker):
    docker.build("abc", "mine:1", buildkit=True)
    before = records()
    (middle,) = (
        record for record in before.values() if record.parents and not before[record.parents[0]].parents
    )
    protect(middle.path)
    protect(RECENT)
    assert purge(clock=in_a_week) == {}
    protect(RECENT)
    assert outcomes(purge(clock=in_a_week)) == {IDLE: "deleted"}
    assert records().keys() == {middle.id, *middle.parents}
    assert items()[Path(middle.path)].has_objection(Code.PROTECTED)


def test_a_layer_counts_once_among_images_and_build_cache(docker, home):
    first, second = docker.build("abc", "mine:1", buildkit=True), docker.build("abd", "mine:2", buildkit=True)
    with container_engine.connection() as client:
        usage = client.df()
    held = usage["LayersSize"] + sum(record["Size"] for record in usage["BuildCache"] if not record["Shared"])
    snapshot, found = look(), items()
    assert total(found.values()) == held
    (volume,) = (volume for volume in snapshot.volumes if volume.mount == found[first].disk)
    assert dict(volume.categories)[Category.CONTAINERS] == held
    (tile,) = (
        child for child in disk_tile(snapshot, volume, str(home)).children if child.key == Category.CONTAINERS
    )
    assert sum(child.size for child in tile.children) == held
    assert (megabytes(found[first].size), found[first].frees) == (3, 0), "the build cache holds it too"
    purge(marked=[RECENT])
    found = items()
    with closing(open_context()) as context:
        alone, both = (
            plans.plan(context, chosen, []).estimate.high for chosen in ([found[first]], found.values())
        )
    assert (megabytes(alone), megabytes(both), found.keys()) == (1, 4, {first, second})


def test_an_image_takes_its_untagged_parents_but_none_that_something_else_needs(docker):
    base = docker.build("ab", "mine:base")
    docker.build("cde", base="mine:base")
    sibling = docker.build("cf", "mine:sibling", base="mine:base")
    titles = [decision["title"] for decision in as_json("purge")["decisions"]]
    assert titles == ["1 untagged image", "2 items to review"]
    assert list(outcomes(purge(clock=in_a_week)).values()) == ["deleted"]
    assert len(docker.images()) == 4, "a, b, c and f"
    assert outcomes(purge(marked=[base, sibling])) == {sibling: "deleted", base: "deleted"}
    assert docker.images() == set()


@pytest.mark.parametrize("held_by", ["protection", "a container", "a late tag", "recent use"])
def test_a_parent_that_was_not_approved_stays(docker, held_by):
    parent = docker.build("a")
    child = docker.build("b", base=id_of(parent))
    items()
    if held_by == "protection":
        protect(parent)
    elif held_by != "a late tag":
        docker("create", "--name", "user", id_of(parent), "/a")
    if held_by == "recent use":
        items(clock=in_a_week)
        docker("rm", "user")
    tag = held_by == "a late tag"
    results = purge(clock=in_a_week, meanwhile=lambda: tag and docker("tag", id_of(parent), "mine:1"))
    assert (outcomes(results), docker.images()) == ({child: "deleted"}, {parent})


def test_what_a_person_committed_or_imported_never_goes_unattended(docker, tmp_path):
    base = docker.build("a", "mine:1")
    docker("create", "--name", "work", "mine:1", "/a")
    docker("cp", write(tmp_path / "notes", "the only copy"), "work:/")
    docker("export", "--output", tmp_path / "work.tar", "work")
    made = [docker("commit", "-m", "one", "work"), docker("commit", "work")]
    made.append(docker("import", tmp_path / "work.tar"))
    alone, below, imported = (Path(f"image:{image_id[7:19]}") for image_id in made)
    docker("rm", "work")
    on_top, by_buildkit = docker.build("b", base=id_of(below)), docker.build("c", buildkit=True)
    # No shell is there to RUN. This is what the old builder does for one.
    docker("create", "--name", "step", docker("inspect", "--format", "{{.Id}}", "mine:1"), "/a")
    by_run = Path(f"image:{docker('commit', 'step')[7:19]}")
    docker("rm", "step")
    items()
    assert purge(clock=in_a_week).keys() == {on_top, by_buildkit, by_run, IDLE}
    assert docker.images() == {base, alone, below, imported}
    assert all(items()[path].has_objection(Code.NOT_BUILT) for path in (alone, below, imported))
    assert outcomes(purge(marked=[alone])) == {alone: "deleted"}


def test_a_parent_that_lost_its_tag_since_the_preview_stays(docker):
    parent = docker.build("a", "mine:1")
    child = docker.build("b", base="mine:1")
    items()
    assert outcomes(purge(clock=in_a_week, meanwhile=lambda: docker("rmi", "mine:1"))) == {child: "skipped"}
    assert docker.images() == {parent, child}


def test_only_an_image_whose_every_name_is_proven_goes_unattended(docker):
    pulled, beside = docker.build("a", "alpine:3"), docker.build("b", "a-local:1", "registry.invalid/db:1")
    pinned, pinned_here = docker.build("c"), docker.build("d")
    built, from_here = docker.build("e", "mine:1"), docker.build("f", "localhost:5000/mine:1")
    digests = docker.pretend_pulled(
        {
            pulled: "alpine",
            beside: "registry.invalid/db",
            pinned: "registry.invalid:5000/base",
            pinned_here: "localhost:5000/base",
            from_here: "localhost:5000/mine",
        }
    )
    assert items()[beside].way_back == "docker pull registry.invalid/db:1"
    (objection,) = items(clock=in_a_week)[beside].objections
    assert (objection.code, "a-local:1" in objection.text) == (Code.NOT_PULLABLE, True)
    assert "db:1" not in objection.text
    assert {path: result.way_back for path, result in purge(clock=in_a_week).items()} == {
        pulled: "docker pull alpine:3",
        pinned: f"docker pull {digests[pinned]}",
    }
    assert docker.images() == {beside, pinned_here, built, from_here}
    purge(marked=[beside, pinned_here])
    assert docker.images() == {built, from_here}


def test_a_volume_names_its_user_or_the_project_that_left_it(docker, home):
    docker.build("a", "db:1")
    for name in ("live", "down", "gone"):
        project = f"com.docker.compose.project={name}"
        folder = f"com.docker.compose.project.working_dir={home / name}"
        (home / name).mkdir()
        docker("volume", "create", "--label", project, f"{name}_db")
        docker("create", "--name", name, "-l", project, "-l", folder, "-v", f"{name}_db:/data", "db:1", "/a")
    docker("volume", "create", "--label", "com.docker.compose.project=unseen", "unseen_db")
    docker("volume", "create", "plain")
    items()
    docker("rm", "down", "gone")
    (home / "gone").rmdir()
    found = {id_of(path): item for path, item in items().items() if item.rule == "volume"}
    assert {name: item.reason.partition(";")[0] for name, item in found.items()} == {
        "live_db": f"used by the container live, for the Compose project live in {home}/live",
        "down_db": f"left by the Compose project down in {home}/down",
        "gone_db": f"left by the Compose project gone, whose folder {home}/gone is gone",
        "unseen_db": "left by the Compose project unseen",
        "plain": "no container uses it",
    }
    assert [name for name, item in found.items() if item.has_objection(Code.IN_USE)] == ["live_db"]
    assert found["gone_db"].reason.endswith("docker volume rm gone_db")
    assert purge(clock=in_a_week, marked=[Path(item.path) for item in found.values()]) == {}


def test_an_engine_in_a_virtual_machine_counts_towards_the_disk_of_the_home_folder(monkeypatch):
    with running(as_in_a_vm=True) as docker:
        monkeypatch.setenv("DOCKER_HOST", docker.address)
        configure(LOW + ENABLED)
        docker("rmi", id_of(docker.build("a", buildkit=True)))
        snapshot = look()
        with closing(open_context()) as context:
            assert [item.path for item in plans.to_reach(context, snapshot, None)] == [str(RECENT)]
        report = as_json("purge", "--yes", "--older-than", "0s", "--free", "900PB", status=1)
        assert [row["outcome"] for row in report["items"]] == ["deleted"]
        assert [row["mount"] for row in report["volumes"]] == [snapshot.disk_of(str(Path.home()))]
        assert "shrinks a little later" in report["notes"][0]


def hint(*roots, **options):
    with closing(open_context(*roots, **options)) as context:
        return containers_hint(context)


def test_an_engine_that_the_configuration_does_not_mention_is_told_of_once(docker, root, home):
    configure("")
    assert hint() == "", "it is empty"
    docker.build("ab", "mine:1")
    docker.build("ac", "mine:2")
    assert hint() == "", "and is not asked again for a week"
    assert hint(root, clock=in_a_week) == ""
    configure("[containers]\nenabled = false\n")
    assert hint(clock=in_a_week) == ""
    configure("")
    assert "holds 3 MB" in hint(clock=in_a_week)
    assert hint(clock=lambda: time.time() + 99 * DAY) == ""
    assert not list(home.rglob("images.json")), "no image ages before its owner opts in"


def test_the_dashboard_tells_of_the_engine_and_a_purge_does_not_use_that_up(docker):
    docker.build("a", "mine:1")
    configure("")
    assert "engine" not in hygiene("purge", "--yes").stderr

    async def watch():
        async with dashboard() as screen:
            await screen.until("A container engine holds 1 MB")

    asyncio.run(watch())
    assert hint() == ""
