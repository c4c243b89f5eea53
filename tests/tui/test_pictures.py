"""The treemap, the chart and the list of causes, on real files."""

import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driver import dashboard
from helpers import DAY, LOW, MB, MIB, configure, layout, purge, write
from hygiene_tui.core.facts.space import DfReading, Volume
from hygiene_tui.features.explorer import Tile
from hygiene_tui.reports.lines import BAD, WARN, text_of
from hygiene_tui.tui.screens import chart
from hygiene_tui.tui.screens.chart import ChartScreen
from hygiene_tui.tui.widgets import text, treemap

GB, NOW = 10**9, 1_800_000_000


def leaves(tiles, width, height):
    for box in treemap.lay_out(tiles, width, height):
        yield from leaves(box.tile.children, width, height) if box.tile.children else [box.tile.key]


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=60), st.integers(30, 200), st.integers(6, 50))
def test_boxes_fill_the_map_and_every_tile_can_be_reached(sizes, width, height):
    tiles = [
        Tile(key=str(number), name="日本\x1b[b]", size=size, ready=size // 3)
        for number, size in enumerate(sorted(sizes, reverse=True))
    ]
    lines = treemap.draw(treemap.lay_out(tiles, width, height), height, "0", lambda tile: "[x] ")
    assert [text.width_of(text.safe(line)) for line in lines] == [width] * height
    assert sorted(leaves(tiles, width, height)) == sorted(tile.key for tile in tiles)


@given(
    st.lists(st.tuples(st.integers(-60, 9 * DAY), st.integers(0, 500 * GB)), max_size=20),
    st.tuples(*[st.integers(0, 600 * GB)] * 3),
    st.none() | st.floats(-1e10, 1e10),
    st.sampled_from([3600, DAY, 7 * DAY]),
    st.integers(5, 40),
)
def test_any_history_draws_with_both_thresholds(history, sizes, rate, span, height):
    samples = tuple(sorted((NOW - ago, free) for ago, free in history))
    free, (critical, low) = sizes[0], sorted(sizes[1:])
    volume = Volume(DfReading("/", "ext4", 600 * GB, 600 * GB - free, free), low, critical)
    lines = chart.plot(replace(volume, rate=rate, samples=samples), [NOW - 1], NOW, span, (76, height))
    assert len(lines) == height
    assert max(map(text.width_of, lines)) == 76
    assert {WARN, BAD} <= {tone for line in lines for _, tone in line}


def test_the_chart_puts_the_line_the_purge_and_the_forecast_where_they_belong():
    samples = tuple((NOW - ago, 75 * GB + ago * 10 * MB) for ago in range(3600, 0, -60))
    volume = Volume(DfReading("/", "ext4", 500 * GB, 425 * GB, 75 * GB), 100 * GB, 50 * GB, rate=-10 * MB)
    lines = [
        text_of(line)
        for line in chart.plot(replace(volume, samples=samples), [NOW - 1800, NOW - DAY], NOW, 3600, (76, 18))
    ]

    def rows(wanted):
        return [number for number, line in enumerate(lines) if any(map(wanted, line))]

    low, now, critical = (
        next(n for n, line in enumerate(lines) if f"{size} GB │" in line) for size in (100, 75, 50)
    )
    drawn, ahead = rows(lambda char: "\u2801" <= char <= "\u28ff"), rows("•".__eq__)
    assert drawn[0] < low < drawn[-1] == now <= ahead[0] < ahead[-1] < critical
    assert lines[-2].count("▲") == 1
    assert lines[-2].index("▲") == pytest.approx((10 + lines[-1].index("now") + 1) / 2, abs=1)


async def choose(ui, name):
    screen = ui.app.screen.map
    await ui.until(lambda: any(box.tile.name == name for box in screen.boxes))
    while screen.current.tile.name != name:
        await ui.press("tab")


async def test_the_treemap_drills_down_and_marks_by_key_and_mouse(home, root):
    configure(LOW)
    young = layout(root / "young", {"builds/x": 3 * MIB, "report.md": MIB}, days=2) / "builds"
    write(home / "Downloads/model.bin", 5 * MIB)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("v")
        screen = ui.app.screen
        await choose(ui, "~/Downloads")

        def marked():
            return str(young) in [item.path for item in ui.view.chosen]

        for name in ("tasks", "young"):
            await choose(ui, name)
            await ui.press("enter")
        assert "tasks › young" in ui.text()
        await choose(ui, "the rest")
        await ui.press("space")
        assert not marked()
        await ui.press("left", "space")
        assert marked()
        await ui.press("u")
        (box,) = [box for box in screen.map.boxes if box.tile.name == "young"]
        await ui.pilot.click(screen.map, box.region.offset, button=3)
        assert not marked()
        await ui.pilot.double_click(screen.map, box.region.offset)
        assert "tasks › young" in ui.text()
        await ui.press("d")
        await ui.until("for good?")
    assert young.exists()


@pytest.mark.mounts(own_disk=True)
async def test_the_causes_lead_with_a_new_file_and_the_chart_marks_a_purge(home, root):
    configure(LOW)
    purge(root)
    layout(root / "repository", {"pack": 2 * MIB}, days=1)
    write(home / "model.bin", 9 * MIB)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("c")
        await ui.until("~/model.bin")
        assert ui.app.screen.table.rows[0].path == str(home / "model.bin")
        await ui.press("escape")
        await ui.app.push_screen(ChartScreen(ui.app.dashboard._parts))
        await ui.until("▲ 1 purge freed")
        await ui.press("w")
        await ui.until("last week")
        assert time.strftime("%a", time.localtime(ui.view.now - 3 * DAY)) in ui.text()


@pytest.mark.parametrize(
    ("width", "shown"),
    [
        (60, "~/code/web/.claude/worktrees/fix-login/node_modules"),
        (34, "…/web/…/fix-login/node_modules"),
        (28, "…/web/…ix-login/node_modules"),
        (22, "…/web/…/node_modules"),
    ],
)
def test_a_shortened_path_keeps_its_project_and_its_last_name(width, shown):
    line = text.path_line("~/code/web/.claude/worktrees/fix-login/node_modules", "web")
    assert "".join(piece for piece, _ in text.fit(line, width, middle=True)).rstrip() == shown
