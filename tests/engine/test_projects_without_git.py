"""A folder among a person's projects that is no checkout."""

from helpers import (
    MB,
    age,
    as_json,
    configure,
    expired_task,
    installed,
    items,
    layout,
    purge,
    repository,
    worktree,
)


def sizes():
    return {project["name"]: round(project["size_bytes"] / MB) for project in as_json("status")["projects"]}


def test_it_is_listed_with_its_size_and_its_dependencies_wait_for_a_person(home):
    packages = installed(layout(home / "code/sketch", ["package.json"]), {"big.js": 5 * MB})
    layout(home / "code/data", {"table.csv": 3 * MB})
    layout(home / "Pictures/holiday", {"beach.jpg": MB})
    repository(home / "Pictures/site")
    for _ in ("found", "declared"):
        assert sizes() == {"sketch": 5, "data": 3, "site": 0}
        assert {path: item.verdict for path, item in items().items()} == {packages: "review"}
        assert purge(older_than=0) == {}
        configure(repos=home / "code")
    purge(marked=[packages])
    assert [path.name for path in packages.parent.iterdir()] == ["package.json"]


def test_beside_a_checkout_each_byte_counts_once(home):
    plain = installed(home / "code/client/sketch", {"big.js": 5 * MB})
    tracked = installed(repository(home / "code/client/shop"), {"big.js": 3 * MB})
    assert sizes() == {"client": 5, "shop": 3}
    assert {path: item.task for path, item in items().items()} == {
        plain: str(home / "code/client"),
        tracked: str(tracked.parent),
    }


def test_a_name_alone_offers_nothing_in_it(home):
    layout(home / "code/site", {"builds/2024.html": "x", "pgdata/PG_VERSION": "16", "backup.zip": 60 * MB})
    assert (items(), sizes()) == ({}, {"site": 60})


def test_a_tasks_root_among_the_projects_still_expires(home):
    task = expired_task(home / "code/agent-output/one")
    configure(repos=age(home / "code"), tasks=task.parent)
    assert list(purge()) == [task / "node_modules"]


def test_it_does_not_push_a_root_over_its_budget(home):
    configure(f'[[roots]]\npath = "{home}/code"\nkind = "repos"\nmax_size = "20MB"')
    tree = worktree(repository(home / "code/shop"), home / "code/cart")
    layout(home / "code/data", {"table.csv": 30 * MB})
    age(home, 2)
    assert purge() == {}
    layout(home / "code/shop", {"table.csv": 30 * MB}, days=2)
    assert list(purge()) == [tree]
