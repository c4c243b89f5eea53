"""What `init` proposes, and that a handoff then passes."""

import json
import os
import sys

import pytest

from helpers import (
    as_json,
    expired_task,
    fill,
    git,
    hygiene,
    layout,
    look,
    program,
    repository,
    small_disk,
    state_of,
    write,
)
from hygiene_tui.cli import run
from hygiene_tui.features.handoff.project_file import parse_project
from hygiene_tui.features.init.manifests import guess_commands

NODE = json.dumps({"scripts": {"build": "vite build", "test": "vitest", "dev": "vite"}})
PYTEST = {"tests/test_a.py": "def test_a(): ..."}


def test_init_proposes_and_never_overwrites(home):
    expired_task(home / "agent-output/task")
    scripts = {"scripts": {"build": "tsc", "test": "vitest", "dev": "vite"}}
    project = repository(
        home / "code/shop", **{"package.json": json.dumps(scripts), "pnpm-lock.yaml": "", "CLAUDE.md": "Mine"}
    )
    hygiene("init", project)
    assert {(root.path, root.kind) for root in look().roots} == {
        (str(home / "agent-output"), "tasks"),
        (str(home / "code"), "repos"),
    }
    assert git(project, "status", "--porcelain") == ""
    hygiene("init", project, "--yes")
    commands = parse_project((project / ".hygiene.toml").read_bytes()).commands
    assert commands == {"build": "pnpm run build", "tests": "pnpm run test", "startup": "pnpm run dev"}
    assert (project / "CLAUDE.md").read_text().startswith("Mine\n\n## Disk budget")
    before = state_of(home)
    hygiene("init", project, "--yes")
    assert state_of(home) == before
    assert [it["result"] for it in as_json("audit", project, status=1)["checks"][:2]] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("files", "tests"),
    [
        (
            {"pyproject.toml": '[dependency-groups]\ndev = ["pytest"]', "uv.lock": "", **PYTEST},
            "uv run python -m pytest",
        ),
        (
            {"pyproject.toml": '[project.optional-dependencies]\nci = ["pytest"]', "uv.lock": "", **PYTEST},
            "uv run --extra ci python -m pytest",
        ),
        ({"pyproject.toml": "", "uv.lock": "", **PYTEST}, "uv run --with pytest python -m pytest"),
        ({"requirements.txt": "", ".venv/bin/python": "", **PYTEST}, ".venv/bin/python -m pytest"),
        ({"setup.py": "", "tests/test_a.py": "import unittest"}, "python3 -m unittest discover -s tests"),
        ({"package.json": NODE[:-1] + ', "packageManager": "pnpm@9.0.0"}'}, "pnpm run test"),
        (
            {"package.json": NODE, "pyproject.toml": "[tool.ruff]", "apps/a/package.json": NODE},
            "npm run test",
        ),
        ({"package.json": NODE, "go.mod": "", "examples/a/Cargo.toml": ""}, "go test ./... && npm run test"),
        (
            {"api/go.mod": "", "my web/package.json": NODE, "pnpm-lock.yaml": ""},
            "(cd api && go test ./...) && (cd 'my web' && pnpm run test)",
        ),
        ({"go.mod": "", "Makefile": "test:\n"}, "make test"),
    ],
)
def test_the_tests_run_in_the_projects_own_environment(tmp_path, files, tests):
    assert guess_commands(str(layout(tmp_path / "app", files)))["tests"] == tests


def test_a_library_passes_its_first_handoff_and_its_second(tmp_path):
    files = {"pyproject.toml": "[project]", "shop/__init__.py": "", "tests/bad/syntax.py": "(", **PYTEST}
    project = repository(tmp_path / "shop", **files, **{".gitignore": ".venv\n__pycache__\n"})
    write(project / ".venv/bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"').chmod(0o755)
    assert run(["init", str(project), "--yes"]) == 0
    assert "startup = false" in (project / ".hygiene.toml").read_text()
    assert [run(["handoff", str(project)]) for _ in range(2)] == [0, 0]


def test_our_own_files_do_not_make_the_progress_file_stale(tmp_path):
    project = repository(tmp_path / "shop", **{"Makefile": "test:\n", "feature_list.json": "[]"})
    (project / ".gitignore").unlink()
    git(project, "commit", "-a", "--amend", "--no-edit")
    program(tmp_path, "make", "")
    assert [run(["init", str(project), "--yes"]), run(["handoff", str(project)])] == [0, 0]


def test_each_instruction_file_gets_the_section_once(tmp_path):
    project = repository(tmp_path / "shop", **{"AGENTS.md": "A\n", "GEMINI.md": "## Disk budget\r\n"})
    os.symlink("AGENTS.md", project / "CLAUDE.md")
    outside = write(tmp_path / "outside.md", "Not the project's")
    (project / ".claude").mkdir()
    os.symlink(outside, project / ".claude/CLAUDE.md")
    for _ in range(2):
        run(["init", str(project), "--yes"])
    for name in ("AGENTS.md", "GEMINI.md"):
        text = (project / name).read_text()
        assert (text.count("## Disk budget"), text.count("hygiene handoff")) == (1, 1)
    assert outside.read_text() == "Not the project's"


def test_the_gitignore_hides_no_tracked_file_and_an_installer_is_no_start_command(home):
    makefile = "test:\n\ttrue\ndev: deps\ndeps:\n\tpip install -e .\n"
    project = repository(home / "shop", **{"build/release.sh": "", "Makefile": makefile})
    git(project, "rm", ".gitignore")
    hygiene("init", project, "--yes")
    assert "node_modules" in (project / ".gitignore").read_text()
    assert git(project, "ls-files", "-ci", "--exclude-standard") == ""
    assert parse_project((project / ".hygiene.toml").read_bytes()).commands == {"tests": "make test"}


@pytest.mark.mounts
def test_a_full_disk_leaves_no_stub(tmp_path):
    project = repository((disk := small_disk(tmp_path / "disk", "4m")) / "shop", **{"AGENTS.md": "Mine"})
    fill(disk)
    assert hygiene("init", project, "--yes").returncode
    assert git(project, "--no-optional-locks", "status", "--porcelain") == ""
