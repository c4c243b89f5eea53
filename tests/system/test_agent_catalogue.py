"""One entry is all that an agent tool needs."""

import json
import os
import subprocess
import sys

import pytest

from helpers import age, as_json, git, repository, write
from hygiene_tui.core.tools.agents import AGENTS, agent_of

FILES = {
    "copilot": (
        ".copilot/logs/process-1.log",
        ".copilot/session-state/1/events.jsonl",
        ".cache/copilot/pkg/a.js",
    ),
    "goose": (".local/state/goose/logs/cli/1.log",),
    "aider": ("code/shop/.aider.tags.cache.v4/0a/1.val",),
    "factory": (".factory/sessions/-shop/1.jsonl",),
    "amp": (".cache/amp/logs/cli.log",),
    "kiro": (".kiro/sessions/cli/1.json",),
}
WORKTREES = {
    "windsurf": ".windsurf/worktrees/shop/fix",
    "grok": ".grok/worktrees/shop/fix",
    "cline": ".cline/worktrees/12/shop",
}


@pytest.fixture
def shop(home, monkeypatch):
    shop = repository(home / "code/shop", **{".gitignore": ".aider*\n"})
    monkeypatch.chdir(shop)
    return shop


def verdicts_around(path):
    items = as_json("purge", "--dry-run")["items"]
    return {item["verdict"] for item in items if f"{path}/".startswith(item["path"] + "/")}


@pytest.mark.parametrize(("tool", "name"), [(tool, name) for tool in FILES for name in FILES[tool]])
def test_what_a_further_tool_leaves_is_offered_to_a_person_only(home, shop, tool, name):
    write(home / name, "a line\n")
    age(home)
    assert not AGENTS[tool].expires
    assert verdicts_around(home / name) == {"review"}


@pytest.mark.parametrize("tool", WORKTREES)
def test_a_further_tools_worktree_is_offered_to_a_person_only(home, shop, tool):
    git(shop, "worktree", "add", "-b", "fix", home / WORKTREES[tool])
    age(home)
    assert verdicts_around(home / WORKTREES[tool]) == {"review"}


def test_the_rest_of_a_tools_home_is_kept(home, shop):
    database = home / ".local/share/goose/sessions/sessions.db"
    write(database)
    age(home)
    assert verdicts_around(database) <= {"keep"}


@pytest.mark.parametrize(
    ("command", "tool"),
    [
        (["droid", "exec"], "Factory"),
        (["python3", "/opt/bin/aider"], "Aider"),
        (["node", "/usr/bin/copilot"], "Copilot CLI"),
        (["kiro-cli"], "Kiro"),
        (["conductor"], "Conductor"),
    ],
)
def test_a_further_tools_process_is_an_agent(command, tool):
    assert agent_of(command[0], command, "") == tool


def test_one_new_entry_gets_hooks_a_session_and_a_preset(home, shop, tmp_path):
    """The entry is added to a copy of the source, and nothing else is."""
    entry = """Agent("zeta", "Zeta", Home(".zeta"), (Folder(FolderUse.LOGS, "home", "logs"),),
        programs=("zeta",), session_variable="ZETA_SESSION", hooks=Hooks("hooks.json")),"""
    source = sys.modules["hygiene_tui"].__path__[0]
    subprocess.run(["cp", "-r", source, tmp_path], check=True)
    catalogue = tmp_path / "hygiene_tui/core/tools/agents.py"
    catalogue.write_text(catalogue.read_text().replace("_ENTRIES = (", f"_ENTRIES = ({entry}"))
    write(home / ".zeta/logs/old.log", "a line\n")
    age(home)

    def run(*words, stdin=""):
        command, env = (
            [sys.executable, "-m", "hygiene_tui", *words],
            os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True).stdout

    run("hook", "install", "zeta", "--yes")
    assert set(json.loads((home / ".zeta/hooks.json").read_text())["hooks"]) == {"SessionStart", "SessionEnd"}
    assert "additionalContext" in run("hook", "event", "zeta", "start", stdin='{"session_id": "z1"}')
    assert "Zeta" in [session["name"] for session in json.loads(run("status", "--json"))["sessions"]]
    assert "old.log" in run("purge", "--dry-run", "--json")
