"""The manual's links lead somewhere, and its table of agent tools follows from the catalogue."""

import re
from pathlib import Path

import pytest

from hygiene_tui.core.tools.agent import FolderUse
from hygiene_tui.core.tools.agents import AGENTS

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/**/*.md"))]
BASES = {"home": "", "temp": "$TMPDIR/", "cache": "~/.cache/", "state": "~/.local/state/", "repo": "<repo>/"}
COLUMNS = {
    "Worktrees": [FolderUse.WORKTREES],
    "Temp, caches and leaks": [FolderUse.TEMP, FolderUse.CACHE, FolderUse.LEAKS],
    "Debug logs": [FolderUse.LOGS, FolderUse.MCP_LOGS],
    "Transcripts": [FolderUse.TRANSCRIPTS, FolderUse.SUBAGENT_TRANSCRIPTS],
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_page_and_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def cell(tool, holds):
    def shown(folder):
        path = "/".join(
            filter(None, (folder.path, re.sub(r"(\[0-9a-f\]-?){32}", "<session>", folder.pattern)))
        )
        return f"`{BASES[folder.base]}{path.format(uid='<uid>')}`" + "†" * (
            not (folder.certain and tool.expires)
        )

    return ", ".join(shown(folder) for folder in tool.folders if folder.holds in holds)


def test_the_table_of_agent_tools_is_the_catalogues(request):
    rows = [["Key", "Home, and what moves it", *COLUMNS], ["---"] * (2 + len(COLUMNS))]
    for tool in AGENTS.values():
        places = filter(None, (f"~/{tool.home.path}", tool.home.moved_by, tool.temp_moved_by))
        home = ", ".join(f"`{place}`" for place in places)
        rows.append([f"`{tool.key}`", home, *(cell(tool, holds) for holds in COLUMNS.values())])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    page = TOP / "docs/reference/configuration.md"
    if request.config.getoption("--snapshot-update"):
        page.write_text(re.sub(r"(?m)^\| Key \| .*\n(?:\|.*\n)+", lambda _: table, page.read_text()))
    assert table in page.read_text()
