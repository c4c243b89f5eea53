"""The manual agrees with the code: its generated tables are current, and its links lead somewhere.

A generated table lies between `<!--NAME-->` and `<!--/NAME-->`. `--snapshot-update` rewrites it.
"""

import ast
import inspect
import json
import re
import tomllib
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

import click
import pytest

from helpers import LOW, MB, ROOMY, age, configure, hygiene, installed, repository, worktree, write
from hygiene_tui import api
from hygiene_tui.cli.table import COMMANDS, load
from hygiene_tui.core.config.reader import read_config
from hygiene_tui.core.config.toml import TomlTable
from hygiene_tui.core.objection import Code
from hygiene_tui.core.tools.agents import AGENTS, FolderUse
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.harness.compare.experiment import read_experiment
from hygiene_tui.harness.handoff.project import parse_project
from hygiene_tui.tui.keys import SECTIONS

TOP = Path(__file__).parent.parent
DOCS, SOURCE = TOP / "docs", TOP / "hygiene_tui"
PAGES = [TOP / "README.md", *sorted(DOCS.glob("*.md"))]
MOST_WORDS = 16_000


def between_markers(name):
    return re.compile(rf"(?<=<!--{name}-->\n).*?(?=<!--/{name}-->)", re.DOTALL)


@pytest.fixture
def is_current(request):
    """Check that a page has this text between the markers of that name."""

    def check(page_name, name, lines):
        page, text = DOCS / page_name, "".join(f"{line}\n" for line in lines)
        if request.config.getoption("--snapshot-update"):
            page.write_text(between_markers(name).sub(lambda _: text, page.read_text()))
        assert between_markers(name).search(page.read_text())[0] == text, "run with --snapshot-update"

    return check


def table(header, rows):
    lines = [re.sub(" +", " ", f"| {' | '.join(row)} |") for row in (header, *rows)]
    return [lines[0], "|---" * len(header) + "|", *lines[1:]]


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


def examples(page_name):
    return re.findall(r"```toml\n(.*?)```", (DOCS / page_name).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_page_and_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors


def test_the_readme_links_to_every_page():
    readme = (TOP / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_manual_stays_short():
    files = [TOP / "README.md", *(path for path in DOCS.rglob("*") if path.is_file())]
    assert sum(len(file.read_text().split()) for file in files) <= MOST_WORDS


def test_every_source_path_in_the_architecture_exists():
    text = (DOCS / "architecture.md").read_text()
    paths = re.findall(r"`([\w./]+\.py|[\w.]*/[\w./]*)`", text)
    assert len(paths) > 20
    real = [path for path in paths if "NAME" not in path]
    assert [path for path in real if not (SOURCE / path).exists() and not (TOP / path).exists()] == []


def test_every_name_in_the_architecture_is_in_the_file_given_for_it():
    text = (DOCS / "architecture.md").read_text()
    for name, path in re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.py)`", text):
        source = (SOURCE / path).read_text()
        for part in name.split("."):
            assert re.search(rf"(?m)(def|class) {part}\b|^{part}\b", source), (name, path)


# Commands, keys and objections


def usage(parameter):
    if isinstance(parameter.type, click.Choice):
        value = "\\|".join(parameter.type.choices)
    else:
        value = parameter.metavar or parameter.name.upper()
    if isinstance(parameter, click.Option):
        flag = "/".join(parameter.opts)
        return flag if parameter.is_flag else f"{flag} {value}"
    return value if parameter.required or value.startswith("[") else f"[{value}]"


def test_the_table_of_commands_is_current(is_current):
    rows = []
    for name, summary in COMMANDS.items():
        parameters = load(name).params
        arguments = [usage(argument) for argument in parameters if isinstance(argument, click.Argument)]
        options = [
            usage(option)
            for option in parameters
            if isinstance(option, click.Option) and not option.hidden and "--config" not in option.opts
        ]
        rows.append([f"`{' '.join([name, *arguments])}`", summary, quoted(options)])
    is_current("reference.md", "commands", table(["Command", "Job", "Options"], rows))


def test_the_table_of_keys_is_current(is_current):
    actions = [action for section in SECTIONS.values() for action in section]
    rows = [[f"`{action.shown_key}`", action.meaning] for action in actions]
    is_current("dashboard.md", "keys", table(["Key", "Does"], rows))


def test_the_table_of_objections_is_current(is_current):
    # The codes from AGENT on spare a process. No document has them.
    codes = takewhile(lambda code: code is not Code.AGENT, Code)
    rows = []
    for code in codes:
        remedy = f" → {code.remedy}" if code.remedy else ""
        rows.append([f"`{code}`", code.meaning + remedy])
    is_current("reference.md", "objections", table(["Code", "Meaning → remedy"], rows))


def test_the_python_api_is_described():
    page = (DOCS / "harness.md").read_text()
    options = set(inspect.signature(api.job).parameters) - {"name"}
    assert [name for name in (*api.__all__, *options) if not re.search(rf"`{name}`|\b{name}=", page)] == []


def test_every_metric_is_listed(root):
    names = re.findall(r"(?m)^# HELP hygiene_(\w+)", hygiene("status", root, "--prometheus").stdout)
    section = (DOCS / "setup.md").read_text().partition("| Metric")[2]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(names)


# Agent tools and caches

BASES = {"home": "", "temp": "$TMPDIR/", "cache": "~/.cache/", "state": "~/.local/state/", "repo": "<repo>/"}
COLUMNS = {
    "Worktrees": [FolderUse.WORKTREES],
    "Temp, caches and leaks": [FolderUse.TEMP, FolderUse.CACHE, FolderUse.LEAKS],
    "Debug logs": [FolderUse.LOGS, FolderUse.MCP_LOGS],
    "Transcripts": [FolderUse.TRANSCRIPTS, FolderUse.SUBAGENT_TRANSCRIPTS],
}


def agent_folder(tool, folder):
    pattern = re.sub(r"(\[0-9a-f\]-?){32}", "<session>", folder.pattern)
    path = "/".join(part for part in (folder.path, pattern) if part).format(uid="<uid>")
    mark = "" if folder.certain and tool.expires else "†"
    return f"`{BASES[folder.base]}{path}`{mark}"


def test_the_table_of_agent_tools_is_current(is_current):
    rows = []
    for tool in AGENTS.values():
        homes = [name for name in (f"~/{tool.home.path}", tool.home.moved_by, tool.temp_moved_by) if name]
        folders = [
            ", ".join(agent_folder(tool, folder) for folder in tool.folders if folder.holds in uses)
            for uses in COLUMNS.values()
        ]
        rows.append([f"`{tool.key}`", quoted(homes), *folders])
    is_current("reference.md", "agents", table(["Key", "Home, and what moves it", *COLUMNS], rows))


def test_the_list_of_caches_is_current(is_current):
    groups = defaultdict(list)
    for cache in CACHES.values():
        if cache.caution:
            heading = "These may not come back, so they go only if you mark them:"
        elif cache.expires:
            heading = "`caches.max_age` covers these:"
        else:
            heading = "A plan may select these, but they never go unattended:"
        places = [place.replace("%cache", "CACHE").replace("%git", ".git") for place in cache.places]
        if places or cache.macos_places:
            groups[heading].append(f"- {cache.name}: {quoted([*places, *cache.macos_places])}")
    lines = [line for heading, caches in groups.items() for line in ("", heading, "", *caches)]
    is_current("reference.md", "caches", lines[1:])


# Configuration files


@pytest.fixture
def keys_read_by(monkeypatch):
    """Call a reader of TOML, and return each key that it would accept, such as `roots[].path`."""

    def call(reader, *arguments):
        tables, construct = {}, TomlTable.__init__

        def record(self, values, where, keys):
            tables[re.sub(r"\[\d+\]", "[]", where)] = keys
            construct(self, values, where, keys)

        with monkeypatch.context() as patch:
            patch.setattr(TomlTable, "__init__", record)
            reader(*arguments)
        found = []
        for key in tables[""]:
            name = f"{key}[]" if f"{key}[]" in tables else key
            found += [f"{name}.{inner}" for inner in tables[name]] if name in tables else [key]
        return found

    return call


def test_the_table_of_configuration_keys_is_current(is_current, keys_read_by):
    """The keys come from the reader. Their defaults and meanings are written in the page."""
    example = examples("setup.md")[0] + '[[scratch]]\nname = "out"\n'
    keys = keys_read_by(read_config, example.encode(), "/", {"HOME": "/home/me"})
    written = between_markers("configuration").search((DOCS / "setup.md").read_text())[0]
    cells = {key: rest for key, *rest in re.findall(r"(?m)^\| `(.*?)` \| ?(.*?) \| ?(.*?) \|$", written)}
    rows = [[f"`{key}`", *cells.get(key, ["", ""])] for key in keys]
    is_current("setup.md", "configuration", table(["Key", "Default", "Meaning"], rows))
    assert [key for key, _, meaning in rows if not meaning] == []


def keys_in(example):
    found = {"version"}
    for key, value in tomllib.loads(example).items():
        if isinstance(value, dict):
            found |= {f"{key}.{inner}" for inner in value}
        elif isinstance(value, list):
            found |= {f"{key}[].{inner}" for inner in value[0]}
        else:
            found.add(key)
    return found


def test_the_examples_for_handoff_and_compare_show_every_key(keys_read_by, tmp_path):
    handoff, compare = examples("harness.md")
    assert set(keys_read_by(parse_project, handoff.encode())) == keys_in(handoff)
    file = write(repository(tmp_path / "project") / "compare.toml", compare)
    assert set(keys_read_by(read_experiment, str(file))) == keys_in(compare)


# JSON

# The objects that `documents` does not bring about, or that depend on this machine's processes.
# The last test finds a key that is missing here.
UNSEEN = {
    "status": {
        "schedule.jobs[]": "name state detail last_run log",
        "writers[]": "path size_bytes bytes_per_second pid process",
        "held_open[]": "pid process path size_bytes",
        "stopped_writers[]": "path size_bytes last_grew process",
        "tasks[].users[]": "pid process",
        "sessions[]": "id kind name state path owner started cpu_percent memory_bytes write_bytes_per_second "
        "ports[] evidence[] scratch_bytes cost_bytes worktrees processes",
        "sessions[].worktrees[]": "path size_bytes",
        "sessions[].processes[]": "pid name depth",
    },
    "purge": {"items[]": "tags[]"},
    "audit": {"habits[]": "name count size_bytes text"},
}


KEYED_BY_PATH = ("lockfiles", "scores")
UNTIDY_JOB = """
git worktree add --detach "$HYGIENE_SCRATCH/tree" && cd "$HYGIENE_SCRATCH/tree"
git -c user.name=test -c user.email=test@example.invalid commit --allow-empty -m pinned
echo uncommitted > note.md
ln -s "$HYGIENE_SCRATCH" "$HYGIENE_EVIDENCE/residue"
"""


def documents(home):
    """Run each command that prints JSON on a small machine, and yield its name with its document."""

    def run(*arguments):
        return json.loads(hygiene(*arguments, "--json").stdout)

    root, project = home / "tasks", repository(home / "code/shop")
    installed(root / "old", {"index.js": "x"})
    write(root / "old/package.json", "{}")
    write(root / "old/package-lock.json", "{}")
    write(root / "old/node_modules/note.md")
    worktree(project, root / "finished")
    write(worktree(project, root / "dirty") / "app.js", "edited")
    age(root)
    budget = f'[[roots]]\npath = "{root}"\nmax_size = "1TB"\n'
    configure(LOW + budget)
    yield "status", run("status", "--since", "1d")
    write(home / "export.csv", b"x" * 20 * MB)
    write(root / "new/report.md", b"x" * 2 * MB)
    yield "status", run("status", "--since", "1d")
    yield "audit", run("audit")
    yield "purge", run("purge", "--yes", "--free", "900PB")
    yield "shelve PATH", run("shelve", root / "dirty", "--yes")
    yield "shelve --list", run("shelve", "--list")
    yield "restore", run("restore")
    yield "restore PATH", run("restore", root / "old", "--yes")
    yield "restore PATH", run("restore", root / "dirty", "--yes")
    yield "log", run("log")
    configure(ROOMY)
    yield "preflight", run("preflight", "--need", "1B")
    write(project / ".hygiene.toml", '[handoff]\ntests = "true"\nprogress = "TODO.md"\n')
    write(project / "TODO.md", "- [ ] ship\n")
    write(project / "src/cart.js", "debugger;\n")
    yield "handoff", run("handoff", project, "--quality", home / "quality.md")
    yield "handoff --history", run("handoff", project, "--history")
    experiment = write(
        project / "compare.toml",
        'repeats = 1\n[[harness]]\nname = "a"\ncommand = "true"\n'
        '[[task]]\nname = "t"\nprompt = "p"\ncheck = "true"\n',
    )
    yield "compare", run("compare", experiment)
    yield "compare", run("compare", experiment)
    hygiene("run", "--", "sh", "-c", UNTIDY_JOB, cwd=project)
    runs = run("runs")
    yield "runs", runs
    yield "receipt.json", json.loads(Path(runs["runs"][0]["folder"], "receipt.json").read_text())


def add_fields(fields, value):
    """Add the keys in a JSON value to a tree of dicts. The members of a list lie under the key `[]`."""
    if isinstance(value, list):
        members = fields.setdefault("[]", {})
        for member in value:
            if isinstance(member, dict):
                add_fields(members, member)
    elif isinstance(value, dict):
        for key, inner in value.items():
            add_fields(fields.setdefault(key, {}), None if key in KEYED_BY_PATH else inner)


def add_unseen(fields, path, keys):
    for key in keys.split():
        inner = fields
        for step in re.findall(r"\w+|\[\]", f"{path}.{key}"):
            inner = inner.setdefault(step, {})


def outline(fields, shown):
    """Return each field as `a` or `b[] {c, d}`. An object that is already in `shown` is only named."""
    parts = []
    for key, inner in sorted(fields.items()):
        name = f"{key}[]" if "[]" in inner else key
        members = inner.get("[]", inner)
        earlier = next((known for known, same in shown if same == members.keys()), None)
        if not members or earlier == name:
            parts.append(name)
        elif earlier and len(members) > 3:
            parts.append(f"{name} like {earlier}")
        else:
            parts.append(f"{name} {{{', '.join(outline(members, shown))}}}")
            shown.append((name, members.keys()))
    return parts


def test_the_list_of_json_fields_is_current(is_current, home):
    commands = defaultdict(dict)
    for command, document in documents(home):
        add_fields(commands[command], document)
    for command, objects in UNSEEN.items():
        for path, keys in objects.items():
            add_unseen(commands[command], path, keys)
    lines, shown = [], []
    for command, fields in commands.items():
        own = {key: inner for key, inner in fields.items() if key not in ("schema", "host")}
        parts = outline(own, shown)
        plain = ", ".join(part for part in parts if "{" not in part)
        lines.append(f"- **{command}**: `{plain}`" if plain else f"- **{command}**")
        lines += [f"  - `{part}`" for part in parts if "{" in part]
    is_current("reference.md", "json", lines)


def test_every_key_that_the_source_writes_beside_a_size_or_a_pid_is_listed():
    """This covers the objects in UNSEEN, by finding the dicts that build them."""
    section = between_markers("json").search((DOCS / "reference.md").read_text())[0]
    listed, written = set(re.findall(r"\w+", section)), set()
    for file in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Dict):
                keys = {key.value for key in node.keys if isinstance(key, ast.Constant)}
                if keys & {"size_bytes", "memory_bytes", "last_run", "depth"}:
                    written |= keys
    assert "bytes_per_second" in written
    assert written - listed == set()
