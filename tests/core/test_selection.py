"""The planner, on made-up items and on real hard links."""

import os
from array import array
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as some

from helpers import MB, age, as_json, hygiene, layout, python, repository, worktree, write
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Footprint, Item, ItemType
from hygiene_tui.core.ledger import freed_by
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, review
from hygiene_tui.core.policy.selection import cheapest
from hygiene_tui.core.roots import Root


def item(path, own, loss=Loss.DEPENDENCIES, shared=(), item_type=ItemType.SCRATCH):
    """`shared` has an inode, a size and a link count for each file of which it holds one link."""
    linked = sum(size for _, size, _ in shared)
    return Item(
        path=path,
        kind="files",
        item_type=item_type,
        rule="any",
        objections=(review(Code.TOO_YOUNG, ""),),
        why_it_may_go="",
        size=own + linked,
        newest=0,
        expires=0,
        scan_unit=ScanUnit(Root("/"), path),
        disk="/",
        loss=loss,
        footprint=Footprint(
            linked=linked,
            hard_links=array(
                "Q", [n for inode, size, links in shared for n in (inode, size, 1, links)]
            ).tobytes(),
        ),
    )


def paths(items):
    return [item.path for item in items]


def test_the_cheapest_loss_goes_first():
    items = [item(f"/{loss.name}", 10, loss) for loss in reversed(Loss)]
    assert [chosen.loss for chosen in cheapest(items, 1000)] == list(Loss)
    assert paths(cheapest(items, 20)) == ["/LEAK", "/MERGED_WORKTREE"]


def test_what_frees_space_only_together_is_planned_together():
    packages = [(1, 250, 3)]
    items = [
        item("/a", 3, shared=packages),
        item("/b", 3, shared=packages),
        item("/cache", 0, Loss.CACHE, packages),
    ]
    assert paths(cheapest(items, 200)) == ["/cache", "/a", "/b"]
    assert paths(cheapest(items[1:], 200)) == ["/b"]


def test_what_frees_little_gives_way_to_what_is_enough():
    items = [item(f"/env{n}", 3, shared=[(1, 259, 9)]) for n in range(4)]
    assert paths(cheapest([*items, item("/main", 100, Loss.MAIN_DEPENDENCIES)], 100)) == ["/main"]


def test_a_worktree_and_its_dependencies_count_once():
    items = [item("/w", 100, Loss.CHECKOUT, item_type=ItemType.WORKTREE), item("/w/node_modules", 90)]
    assert (paths(cheapest(items, 90)), paths(cheapest(items, 95)), freed_by(items)) == (
        ["/w/node_modules"],
        ["/w"],
        100,
    )


@given(
    some.lists(
        some.tuples(some.integers(0, 9), some.sampled_from(Loss), some.sets(some.integers(1, 3))), max_size=6
    ),
    some.integers(1, 120),
)
def test_a_plan_reaches_what_can_be_reached_with_nothing_to_spare(drawn, needed):
    def links(inode):
        return max(2, sum(inode in inodes for _, _, inodes in drawn))

    items = [
        item(f"/{number}", own, loss, [(inode, 30, links(inode)) for inode in inodes])
        for number, (own, loss, inodes) in enumerate(drawn)
    ]
    plan, goal = cheapest(items, needed), min(needed, freed_by(items))
    assert freed_by(plan) >= goal
    assert all(freed_by([other for other in plan if other is not left_out]) < goal for left_out in plan)


def test_hard_links_show_in_what_an_item_frees(root):
    first, two = write(root / "one/node_modules/a", 5 * MB), root / "two/node_modules/a"
    two.parent.mkdir(parents=True)
    os.link(first, two)
    found = as_json("purge", age(root))
    assert all(row["frees_bytes"] < MB for row in found["items"])
    assert 5 * MB < found["estimate"]["high_bytes"] < 6 * MB
    assert "5 MB has no way back" in hygiene("purge", root).stdout


def test_out_of_reach_names_what_is_in_the_way_and_what_would_release_it(root, tmp_path, spawn):
    busy = layout(root / "busy", {"node_modules/a": 3 * MB})
    layout(worktree(repository(tmp_path / "main"), root / "tree"), {"draft.bin": 2 * MB})
    process = spawn(*python(""), cwd=busy)
    said = hygiene("purge", root, "--free", "900PB").stdout.partition("short of")[2]
    assert f"pid {process.pid} → it can go once that work has ended" in said
    assert said.index("busy/node_modules") < said.index("hygiene shelve")


def test_an_expired_item_with_no_way_back_goes_only_if_it_is_needed():
    def expired(path, size, way_back):
        return replace(item(path, size), objections=(), way_back=way_back)

    items = [expired("/dump", 90, ""), expired("/modules", 20, "npm ci"), item("/young", 40)]
    assert paths(cheapest(items, 20)) == ["/modules"]
    assert paths(cheapest(items, 50)) == ["/modules", "/dump"]
    assert paths(cheapest(items, 130)) == ["/modules", "/dump", "/young"]
