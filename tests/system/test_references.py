"""What names a path holds it, in the scan and in the recheck. What only remembers it does not."""

import json
import os
import plistlib
import sys
from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    MB,
    SESSION,
    age,
    commit,
    configure,
    expired_task,
    git,
    items,
    layout,
    look,
    open_context,
    program,
    purge,
    python,
    repository,
    with_archives,
    worktree,
    write,
)
from hygiene_tui.core.facts.references import Link, References
from hygiene_tui.core.objection import Code
from hygiene_tui.core.policy.dependents import with_dependents
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features import shelving
from hygiene_tui.tui.view_model import ViewModel

PROJECT = {"package.json": "{}", "server.js": "x", "node_modules/ms/index.js": "x", ".next/a.js": "x"}


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def servers(*arguments):
    return {"mcpServers": {"x": {"command": "node", "args": list(map(str, arguments))}}}


def deleted(results):
    return {path for path, result in results.items() if result.outcome == "deleted"}


@pytest.fixture
def main(home):
    return repository(home / "code/shop", **{".gitignore": "node_modules\n.claude\n.venv\n", "run.sh": ""})


@pytest.fixture
def trees(main):
    """A worktree with a space in its name, and a control whose name is the start of that one's."""
    folder = main / ".claude/worktrees"
    return worktree(main, folder / "fix it", "-b", "a"), worktree(main, folder / "fix", "-b", "b")


@pytest.fixture
def tasks(home):
    configure(tasks=home / "out")
    return layout(home / "out/named", PROJECT), layout(home / "out/control", PROJECT)


TREE = "code/shop/.claude/worktrees/fix it"
NAMING = {
    ".zshrc": f"alias x='~/{TREE}/run.sh --now'",
    ".profile": f'PATH="$PATH:$HOME/{TREE}"',
    ".bashrc": 'D="${HOME}"/code/shop\n. $D/.claude/worktrees/fix\\ it/run.sh',
    ".tool/config": f"output = <home>/{TREE}/not-yet.json",
    ".config/fish/conf.d/a.fish": f"source ~/{TREE}/run.sh",
    ".config/tool/a.json": "// a comment\n" + f'["<home>/{TREE}/run.sh"]'.replace("/", "\\/"),
    "bin/tool": f'#!/bin/sh\nexec "<home>/{TREE}/run.sh" "$@"',
    ".config/systemd/user/a.service": f'[Service]\nExecStart=-"%h/{TREE}/run.sh"',
    ".config/systemd/user/a.service.d/b.conf": f"[Service]\nWorkingDirectory=-%h/{TREE}",
    ".claude/settings.json": json.dumps({"hooks": {"Stop": [{"command": f'sh "$HOME/{TREE}/run.sh"'}]}}),
    ".claude.json": json.dumps({"projects": {"/a": servers(f"<home>/{TREE}/app.js")}}),
    ".codex/config.toml": f'[mcp_servers.x]\nargs = ["<home>/{TREE}/app.js"]',
    ".gitconfig": f"[include]\n\tpath = ~/{TREE}/app.js\n",
    ".local/share/uv/tools/x/lib/python3.12/site-packages/x.pth": f"<home>/{TREE}/src",
    ".local/pipx/venvs/x/lib/python3.12/site-packages/x.pth": f"<home>/{TREE}",
    ".local/lib/python3.12/site-packages/x.egg-link": f"<home>/{TREE}\n.",
    "Library/Python/3.12/lib/python/site-packages/x.pth": f"<home>/{TREE}",
    ".asdf/installs/python/3.12.0/lib/python3.12/site-packages/x.pth": f"<home>/{TREE}",
    ".local/share/jupyter/kernels/a/kernel.json": json.dumps({"argv": [f"<home>/{TREE}/run.sh"]}),
    "Library/Jupyter/kernels/a/kernel.json": json.dumps({"env": {"PYTHONPATH": f"/a:<home>/{TREE}"}}),
    "code/shop/.git/hooks/pre-push": '"$(git rev-parse --show-toplevel)/.claude/worktrees/fix it/run.sh"',
    "code/shop/.mcp.json": json.dumps(servers(".claude/worktrees/fix it/app.js")),
    "code/shop/.claude/settings.local.json": json.dumps(
        {"hooks": ['"$CLAUDE_PROJECT_DIR"/.claude/worktrees/"fix it"/run.sh']}
    ),
    "code/a/package.json": json.dumps({"dependencies": {"x": f"link:../../{TREE}"}}),
    "code/a/Cargo.toml": f'[dependencies]\nx = {{ path = "../../{TREE}" }}',
    "code/a/go.mod": f'replace x => "../../{TREE}"',
    "code/a/requirements-dev.txt": f"-e file://<home>/{TREE.replace(' ', '%20')}#egg=x",
}
REMEMBERING = {
    ".zsh_history": f"cd ~/{TREE}",
    ".viminfo": f"> ~/{TREE}/app.js",
    ".emacs.d/recentf": f'"~/{TREE}/app.js"',
    ".config/kate/katerc": f"Recent Files=<home>/{TREE}/app.js",
    ".zshrc": f"# . ~/{TREE}/run.sh\nexport CODE=~/code\ncd ~/code/shop/.claude/worktrees",
    ".claude.json": json.dumps({"projects": {f"<home>/{TREE}": {}}, "githubRepoPaths": [f"<home>/{TREE}"]}),
    ".claude.json.backup": json.dumps(servers(f"<home>/{TREE}/app.js")),
    ".claude/shell-snapshots/a.sh": f"PATH='<home>/{TREE}'",
    ".codex/config.toml": f'[projects."<home>/{TREE}"]\ntrust_level = "trusted"',
    ".gitconfig": f"[safe]\n\tdirectory = <home>/{TREE}\n",
    ".config/hygiene/notes": f"<home>/{TREE}",
    "code/shop/.claude/settings.local.json": json.dumps(
        {"permissions": {"allow": [f"Read(~/{TREE}/app.js)"]}}
    ),
    "code/a/Cargo.toml": f'# x = {{ path = "../../{TREE}" }}',
}


@pytest.mark.parametrize("file", NAMING)
def test_a_file_that_names_a_worktree_holds_it(trees, home, file):
    named, control = trees
    if file == ".gitconfig":
        commit(named, {"app.js": "[user]\n"})
        age(named)
    write(home / file, NAMING[file].replace("<home>", str(home)))
    item = items()[named]
    assert [(objection.code, objection.about) for objection in item.objections] == [
        ("linked-to", (str(home / file),))
    ]
    assert deleted(purge()) == {control}


def test_history_holds_nothing(trees, home):
    for file, text in REMEMBERING.items():
        write(home / file, text.replace("<home>", str(home)))
    assert deleted(purge()) == set(trees)


@pytest.mark.parametrize("how", ["chain", "crontab", "script", "launchd", "hooksPath", "include", "hook"])
def test_a_reference_made_after_the_preview_saves_a_worktree(trees, main, home, tmp_path, how):
    named, control = trees

    def refer():
        if how == "chain":
            link(home / ".local/bin/tool", link(tmp_path / "current", named) / "run.sh")
        elif how == "crontab":
            program(tmp_path, "crontab", f"echo '0 * * * * cd \"{TREE}\" && make'")
        elif how == "script":
            write(home / "jobs/nightly.sh", f"'{named}/run.sh'")
            program(tmp_path, "crontab", "echo '@daily sh ~/jobs/nightly.sh'")
        elif how == "launchd":
            agent = plistlib.dumps({"ProgramArguments": [f"{named}/run.sh"]}, fmt=plistlib.FMT_BINARY)
            write(home / "Library/LaunchAgents/a.plist", agent)
        elif how == "hooksPath":
            git(main, "config", "core.hooksPath", named)
        elif how == "include":
            git(main, "config", "include.path", write(tmp_path / "more", f'[core]\nhooksPath = "{named}"'))
        else:
            link(main / ".git/hooks/pre-commit", named / "run.sh")

    results = purge(meanwhile=refer)
    assert (results[named].outcome, results[control].outcome) == ("skipped", "deleted")


def test_a_link_holds_the_environment_that_it_passes_through(tasks, home):
    named, control = tasks
    layout(named, ["requirements.txt", ".venv/pyvenv.cfg"])
    link(home / "bin/py", link(named / ".venv/bin/python", sys.executable))
    age(named)
    assert items()[named / ".venv"].has_objection(Code.LINKED_TO)
    assert control / "node_modules" in deleted(purge())


@pytest.mark.parametrize("how", ["server", "link", "service", "alias", "npm link", "manifest"])
def test_what_is_run_holds_its_dependencies_and_no_other_scratch(tasks, home, how):
    named, control = tasks
    if how == "server":
        write(home / ".claude.json", json.dumps(servers(named / "server.js")))
    elif how == "link":
        link(home / ".local/bin/serve", named / "server.js")
    elif how == "service":
        write(home / ".config/systemd/user/a.service", f"WorkingDirectory={named}\nExecStart=npm start")
    elif how == "alias":
        write(home / ".zshrc", f"alias a='cd {named} && npm start'\nalias b='cd {control}'")
    elif how == "npm link":
        link(home / ".nvm/versions/node/v22/lib/node_modules/x", named)
    else:
        write(home / "out/today/app/package.json", '{"dependencies": {"x": "file:../../named"}}')
    assert deleted(purge()) == {named / ".next", control / ".next", control / "node_modules"}


def test_a_project_does_not_hold_its_own_scratch(tasks):
    task = repository(tasks[0], **{".gitignore": "node_modules\n.next\n.venv\n"})
    write(task / "node_modules/.bin/x").chmod(0o755)
    write(task / "package.json", '{"scripts": {"a": "./node_modules/.bin/x .next/a.js && node ./server.js"}}')
    write(task / ".husky/pre-commit", "node_modules/.bin/x").chmod(0o755)
    write(task / ".mcp.json", json.dumps(servers(task / "server.js")))
    write(task / "pyproject.toml", '[tool.hatch.envs.default]\npath = ".venv"')
    write(task / ".venv/pyvenv.cfg")
    git(task, "add", ".")
    git(task, "commit", "-m", "all")
    git(task, "config", "core.hooksPath", ".husky")
    age(task)
    assert deleted(purge()) >= {task / "node_modules", task / ".next", task / ".venv"}


def test_a_manifest_holds_the_archive_that_it_installs(tasks):
    for task in tasks:
        layout(task, {"sdk.tar": 51 * MB})
    layout(tasks[0], {"package.json": '{"dependencies": {"sdk": "file:sdk.tar"}}'})
    configure(with_archives(tasks[0].parent))
    purge()
    assert [(task / "sdk.tar").exists() for task in tasks] == [True, False]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_reference_from_what_goes_too_does_not_count(tmp_path, names):
    source, target = (layout(tmp_path / "temp" / name, PROJECT) for name in names)
    layout(source, {"package.json": json.dumps({"dependencies": {"x": f"file:{target}"}})})
    configure(temp=age(tmp_path / "temp"))
    assert deleted(purge()) == {source, target}


def test_a_recipes_input_stays_even_if_what_it_rebuilds_goes(tasks):
    found, (source, target) = items(), (task / "node_modules" for task in tasks)
    for is_input in (False, True):
        links = [Link(str(source), f"{target}/a.whl", is_input=is_input)]
        judged = with_dependents(list(found.values()), links, References())
        assert [Path(item.path) for item in judged if item.objections] == ([target] if is_input else [])


def test_a_setting_that_says_where_a_cache_is_does_not_hold_it(home):
    pip, ccache = layout(home / ".cache/pip", ["http-v2/a/b"]), layout(home / ".ccache", ["a/stats"])
    write(home / ".zshrc", "export PIP_CACHE_DIR=~/.cache/pip\nalias x=~/.ccache/a/stats")
    assert [items()[cache].has_objection(Code.LINKED_TO) for cache in (pip, ccache)] == [False, True]


@pytest.mark.parametrize(
    ("days", "has_own", "is_held"), [(0, False, True), (0, True, False), (40, False, False)]
)
def test_work_in_a_worktree_holds_the_dependencies_that_it_borrows(main, trees, days, has_own, is_held):
    shared = layout(main, ["node_modules/a/index.js"]) / "node_modules"
    layout(trees[0], ["node_modules/a/index.js"] * has_own, days)
    assert items()[shared].may_be_planned != is_held


def test_work_that_begins_after_the_preview_holds_borrowed_dependencies(main, trees):
    shared = layout(main, ["node_modules/a/index.js"]) / "node_modules"
    results = purge(marked=[shared], meanwhile=lambda: write(trees[0] / "new.js"))
    assert (results[shared].outcome, "is being worked in" in results[shared].detail) == ("skipped", True)


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "PATH"])
def test_the_environment_of_a_process_is_a_use(tasks, spawn, variable):
    named, control = tasks
    spawn(*python(""), env=os.environ | {variable: f"{named}/node_modules/ms:{control}/absent"})
    assert items()[named / "node_modules"].has_objection(Code.IN_USE)
    assert deleted(purge()) == {control / "node_modules", control / ".next"}


def test_a_sub_agent_is_activity_in_its_folder_and_of_its_session(home):
    used, control = (expired_task(home / "out" / name) for name in ("used", "control"))
    configure(tasks=home / "out")
    temp = layout(Path(os.environ["TMPDIR"], f"claude-{os.getuid()}/-app"), [f"{SESSION}/tasks/a.output"])
    write(home / f".claude/projects/-app/{SESSION}/subagents/agent-1.jsonl", json.dumps({"cwd": str(used)}))
    assert items()[temp / SESSION].has_objection(Code.IN_USE)
    assert deleted(purge()) == {control / "node_modules"}


def test_shelve_sees_a_link_deep_in_another_worktree(trees):
    named, other = trees
    source = link(other / "a/b/c/d/.env", write(named / ".env"))
    with closing(open_context()) as context:
        objections = [shelving.preview(context, str(tree)).item.objections for tree in trees]
    assert [[objection.about for objection in found] for found in objections] == [[(str(source),)], []]


def test_m_marks_only_what_a_plan_may_take(main, trees, home):
    for tree in trees:
        commit(tree, {tree.name: "x"})
        git(main, "merge", "--no-edit", git(tree, "rev-parse", "HEAD"))
    write(home / ".zshrc", f". '{trees[0]}/run.sh'")
    age(main, 3)

    model = ViewModel(Snapshot(0)).next(look(), (), str(home))
    assert [Path(item.path) for item in model.merged] == [trees[1]]


def test_loops_pipes_and_odd_text_stop_nothing(tasks, home):
    link(home / ".loop", "./.loop")
    link(home / ".tool/bin", ".")
    os.mkfifo(home / ".pipe")
    write(home / ".a.json", '["/a\\u0000b/\\u00e9", "/\\ud800/\\u00e9", ' + "[" * 5000)
    write(home / ".b.json", '["/a\\u0000b/\\u00e9", "/\\ud800/\\u00e9"]')
    write(home / ".odd", b"/" * 100_000 + b"\n" + b"/a" * 50_000 + b"\n/\xff/\xfe ~/.loop/x\n")
    write(home / "code/a/package.json", b'"file:a\0b/\xff" "file:%00"')
    assert len(deleted(purge())) == 4


def python_with(prefix, project, packages="lib/python3.12/site-packages"):
    """A Python that fails if it is run, with the project installed for editing. Returns the program."""
    write(prefix / packages / "__editable__.x.pth", f"{project}/src\n")
    return program(prefix, "python3.12", f"touch {prefix}/ran")


def kernel(folder, interpreter):
    return write(folder / "kernels/study/kernel.json", json.dumps({"argv": [str(interpreter), "-m", "x"]}))


@pytest.mark.parametrize(
    "packages",
    ["lib/python3.12/site-packages", "lib64/python3.12/site-packages", "local/lib/python3.12/dist-packages"],
)
@pytest.mark.parametrize("way", ["direct", "link", "script", "versions", "installs/python"])
def test_an_editable_install_in_a_python_on_the_path_holds_its_worktree(
    trees, tmp_path, monkeypatch, way, packages
):
    named, control = trees
    prefix = tmp_path / "opt" / way / "3.12"
    interpreter = python_with(prefix, named, packages)
    if way == "link":
        link(tmp_path / "bin/python", link(tmp_path / "alternatives/python3", interpreter))
    elif way == "script":
        program(tmp_path, "python3", f'exec "{interpreter}" "$@"')
    else:
        monkeypatch.setenv("PATH", str(prefix / "bin" if way == "direct" else tmp_path / "opt/shims"), ":")
    assert "__editable__.x.pth" in items()[named].reason
    assert deleted(purge()) == {control} and not (prefix / "ran").exists()


def test_a_python_that_nothing_leads_to_holds_nothing_until_a_kernel_names_it(trees, tmp_path, home):
    interpreter = python_with(tmp_path / "opt/python", trees[0])
    assert items()[trees[0]].verdict == "purge"
    results = purge(meanwhile=lambda: kernel(home / ".local/share/jupyter", interpreter))
    assert deleted(results) == {trees[1]}


def test_an_editable_install_is_known_by_its_record_too(trees, home):
    record = {"url": trees[0].as_uri(), "dir_info": {"editable": True}}
    packages = {
        "_x_editable_loader.py": "",
        "x-1.dist-info/direct_url.json": json.dumps(record),
        "copied-1.dist-info/direct_url.json": json.dumps({"url": trees[1].as_uri(), "dir_info": {}}),
        "broken-1.dist-info/direct_url.json": "[",
    }
    layout(home / ".local/lib/python3.12/site-packages", packages)
    assert deleted(purge()) == {trees[1]}


@pytest.mark.parametrize("variable", ["JUPYTER_PATH", "JUPYTER_DATA_DIR", "PATH"])
def test_a_kernel_holds_the_environment_that_it_starts(tasks, tmp_path, monkeypatch, variable):
    for task in tasks:
        layout(task, ["requirements.txt", ".venv/pyvenv.cfg"])
        link(task / ".venv/bin/python", sys.executable)
        age(task)
    folder = tmp_path / "opt/share/jupyter"
    kernel(folder, tasks[0] / ".venv/bin/python")
    write(folder / "kernels/broken/kernel.json", '{"argv": ["/\\u0000", 1')
    value = program(tmp_path / "opt", "python3", "").parent if variable == "PATH" else folder
    monkeypatch.setenv(variable, str(value), prepend=":")
    assert "kernel.json" in items()[tasks[0] / ".venv"].reason
    purge()
    assert [(task / ".venv").exists() for task in tasks] == [True, False]
