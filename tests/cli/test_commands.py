"""status, purge and log, as scripts and people see them."""

import os
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    CRITICAL,
    HYGIENE,
    LOW,
    as_json,
    configure,
    du,
    expired_task,
    hygiene,
    needs,
    program,
    repository,
    state_of,
    worktree,
    write,
)
from hygiene_tui.cli import table
from hygiene_tui.core.loss import Loss
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan
from hygiene_tui.features.demo.scope import demo_scope
from terminal import Terminal

PROJECT = Path(__file__).parents[2]


def test_status_has_the_promised_fields(root):
    configure(LOW)
    worktree(repository(root / "main"), root / "tree")
    status = as_json("status", root)
    (volume,) = status["volumes"]
    assert {"mount", "total_bytes", "free_bytes"} <= volume.keys()
    assert (volume["level"], volume["low_bytes"], volume["critical_bytes"]) == ("low", 900 * 10**15, 1)
    tasks = {task["path"]: (task["size_bytes"], task["scratch_bytes"]) for task in status["tasks"]}
    assert tasks[str(root / "control")] == (du(root / "control"), du(root / "control/node_modules"))
    (tree,) = status["worktrees"]
    assert [tree[key] for key in ("branch", "dirty", "stale", "verdict", "unpushed")] == [
        "tree",
        False,
        True,
        "purge",
        1,
    ]
    assert isinstance(status["held_open"], list) and isinstance(status["sessions"], list)


def test_without_a_terminal_the_dashboard_is_status(root):
    configure(CRITICAL)
    done = hygiene(root)
    assert (done.returncode, done.stdout.split()[0]) == (0, "CRITICAL")
    assert "can go" in done.stdout.splitlines()[0]


@pytest.mark.parametrize("arguments", [[], ["--dry-run"]])
def test_without_a_terminal_purge_is_a_dry_run(root, arguments):
    before = state_of(root)
    result = as_json("purge", root, *arguments, input="y\n")
    size = du(root / "control/node_modules")
    frees = size - result["items"][0]["saves_bytes"]
    assert not result["applied"]
    assert (result["estimate"]["low_bytes"], result["estimate"]["high_bytes"]) == (frees, frees)
    assert [(item["rule"], item["verdict"], item["size_bytes"]) for item in result["items"]] == [
        ("node_modules", "purge", size)
    ]
    assert state_of(root) == before


@pytest.mark.parametrize(("answer", "stays"), [("\n", True), ("n\n", True), ("\x04", True), ("y\n", False)])
def test_on_a_terminal_purge_lists_the_paths_and_asks(root, answer, stays):
    with Terminal(*HYGIENE, "purge", root) as terminal:
        assert str(root / "control/node_modules") in terminal.until("[y/N]")
        terminal.type(answer)
        assert terminal.wait() == 0
    assert (root / "control/node_modules").exists() == stays


def test_a_purge_is_reported_and_journalled_and_a_second_has_nothing_to_do(root):
    expired_task(root / "young", days=1)
    result = as_json("purge", root, "--yes")
    assert [(item["verdict"], item["outcome"]) for item in result["items"]] == [
        ("purge", "deleted"),
        ("review", "kept"),
    ]
    (volume,) = result["volumes"]
    assert volume["freed_bytes"] == volume["free_after"] - volume["free_before"]
    assert "Nothing to purge" in hygiene("purge", root, "--yes").stdout
    (entry,) = as_json("log")["purges"]
    assert (entry["by"], entry["finished"], entry["volumes"]) == ("unattended", True, result["volumes"])
    assert (
        entry["items"][0].items()
        >= {key: result["items"][0][key] for key in ("path", "rule", "size_bytes", "outcome")}.items()
    )
    assert str(root / "control/node_modules") in hygiene("log").stdout


@pytest.mark.parametrize("name", table.COMMANDS)
def test_every_command_has_examples_and_takes_a_configuration(name):
    command = table.load(name)
    assert "Examples:" in command.help
    assert any("--config" in parameter.opts for parameter in command.params)


def test_completion_works_in_bash(tmp_path):
    needs("bash")
    program(tmp_path, "hygiene", f'exec {sys.executable} -m hygiene_tui "$@"')
    script = """eval "$(hygiene completion bash)"; COMP_WORDS=(hygiene purge --dr); COMP_CWORD=2
        _hygiene_completion hygiene; echo "${COMPREPLY[@]}" """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "--dry-run\n"


def test_the_demo_is_real_and_removed_at_exit(tmp_path):
    out = hygiene("demo").stdout
    assert all(phrase in out for phrase in ("can go", "1 commit exists only here", "DATABASE COPY", "in use"))
    assert os.listdir(tmp_path / "tmp") == []
    assert os.listdir(tmp_path / "home/.local/state") == []


def test_the_demo_shows_every_kind_and_no_variable_leads_out_of_it(tmp_path, monkeypatch):
    outside = write(tmp_path / "real-cache/_cacache/content-v2/a").parents[2]
    monkeypatch.setenv("npm_config_cache", str(outside))
    with demo_scope(None) as scope, closing(Context(scope)) as context:
        found = scan(context).found.items
    assert {item.kind for item in found} == {"files", "worktrees", "caches", "clones"}
    assert {Loss.LEAK, Loss.MERGED_WORKTREE} <= {item.loss for item in found}
    assert all(item.path.startswith(scope.machine.top) for item in found)


def test_headless_commands_import_no_heavy_library(root):
    code = "import sys; from hygiene_tui.cli import run\n"
    code += "run(['status', sys.argv[1]]); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code, root], capture_output=True, text=True).stderr.split()
    assert "psutil" in loaded
    assert not {"textual", "rich", "git", "docker", "watchdog", "prometheus_client", "tomlkit"} & set(loaded)


def test_a_wheel_runs_with_its_styles_outside_the_checkout(root, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"],
        cwd=PROJECT,
        check=True,
    )
    zipfile.ZipFile(next((tmp_path / "dist").iterdir())).extractall(tmp_path / "site")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    code = "from hygiene_tui.tui.theme import stylesheets; print(*stylesheets())"
    found = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True
    ).stdout.split()
    assert found == [
        str(tmp_path / "site/hygiene_tui/styles" / path.name)
        for path in sorted((PROJECT / "styles").iterdir())
    ]
    with Terminal(*HYGIENE, root, env=env) as terminal:
        terminal.until("control")
        terminal.type("q")
        assert terminal.wait() == 0


@pytest.mark.mounts(own_disk=True)
def test_status_fits_one_screen_and_all_has_the_rest(root, tmp_path):
    configure(CRITICAL)
    main = repository(tmp_path / "main")
    for number in range(30):
        worktree(main, root / f"tree-{number}")
        expired_task(root / f"task-{number}")
    brief, whole = (hygiene("status", root, *options).stdout for options in ([], ["--all"]))
    assert len(brief.splitlines()) <= 40 and "of 30)" in brief
    assert all(f"/{kind}-{number}" in whole for kind in ("tree", "task") for number in range(30))
