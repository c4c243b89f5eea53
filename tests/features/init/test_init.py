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
from hygiene_tui.features.init.manifests import guess_commands
from hygiene_tui.harness.handoff.project import parse_project

NODE = json.dumps({"scripts": {"build": "vite build", "test": "vitest", "dev": "vite"}})
PYTEST = {"tests/test_a.py": "def test_a(): ..."}
LIBRARY = {"pyproject.toml": "[project]", **PYTEST}
PIXI_FEATURE = '[environments]\nci = { features = ["test"] }\n[feature.test]\n'
NOXFILE = '@nox.session\ndef lint(s): ...\n@nox.session(python=["3.9"])\ndef tests(s): ...'
TOX = "[testenv]\ndeps = pytest\n\ncommands =\n    pytest {posargs}\n"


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
    assert [check["result"] for check in as_json("audit", project, status=1)["checks"][:2]] == [
        "pass",
        "pass",
    ]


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
        ({"meson.build": "", "tests/meson.build": "", "cli/meson.build": ""}, "meson test -C builddir"),
        ({"pixi.toml": '[tasks]\ntest = "ctest"', "Makefile": "test:\n"}, "pixi run -e default test"),
        ({"pixi.toml": PIXI_FEATURE + 'tasks.test = { cmd = ["pytest"] }'}, "pixi run -e ci test"),
        (
            {"pixi.toml": PIXI_FEATURE + 'dependencies.pytest = "*"', **LIBRARY},
            "pixi run -e ci python -m pytest",
        ),
        ({**LIBRARY, "pyproject.toml": '[tool.pixi.tasks]\ntest = "pytest"'}, "pixi run -e default test"),
        ({"api/pixi.toml": '[tasks]\ntest = "pytest"'}, "(cd api && pixi run -e default test)"),
        ({"pixi.toml": "tasks = 1\nenvironments = 2", **LIBRARY}, "python3 -m pytest"),
        ({"noxfile.py": NOXFILE, **LIBRARY}, "nox -s tests --force-python python3"),
        (
            {"noxfile.py": '@session(name="test")\ndef a(s): ...', **LIBRARY},
            "nox -s test --force-python python3",
        ),
        ({"noxfile.py": "def tests(): ...", **LIBRARY}, "python3 -m pytest"),
        ({"noxfile.py": "def (", **LIBRARY}, "python3 -m pytest"),
        ({"noxfile.py": NOXFILE, "poetry.lock": "", **LIBRARY}, "poetry run python -m pytest"),
        ({"tox.ini": TOX, **LIBRARY}, "tox -e py"),
        ({"tox.ini": TOX, "Makefile": "test:\n\tpip install -e .\n\tpytest\n", **LIBRARY}, "tox -e py"),
        ({"tox.toml": '[env_run_base]\ncommands = [["pytest"]]', **LIBRARY}, "tox -e py"),
        ({"tox.ini": "[testenv]\ncommands =\n  test: pytest", **LIBRARY}, "python3 -m pytest"),
        ({"tox.ini": "[testenv]\n[testenv:lint]\ncommands = ruff", **LIBRARY}, "python3 -m pytest"),
        ({"src/shop/__init__.py": "", **LIBRARY}, "PYTHONPATH=src python3 -m pytest"),
    ],
)
def test_the_tests_run_in_the_projects_own_environment(tmp_path, files, tests):
    assert guess_commands(str(layout(tmp_path / "app", files)))["tests"] == tests


@pytest.mark.parametrize(
    ("scripts", "chosen"),
    [
        ({"dev": "vitest"}, {}),
        ({"dev": "yarn test", "test": "vitest"}, {"tests": "test"}),
        ({"dev": "run-p lint test", "test": "bun test"}, {"tests": "test"}),
        ({"dev": "npm run watch", "watch": "tsc -w"}, {}),
        ({"test": "jest --watch", "test:ci": "jest --watchAll=false"}, {"tests": "test:ci"}),
        ({"test:all": "bun test", "start": "cd website && bun run start"}, {"tests": "test:all"}),
        ({"start": "vitepress dev docs", "dev": "vite"}, {"startup": "dev"}),
        ({"dev": "pnpm --filter @shop/docs dev", "serve": "npm run docs:dev"}, {}),
        ({"start": "docusaurus start"}, {"startup": "start"}),
        ({"start": "node ./bin/www"}, {"startup": "start"}),
        ({"dev": "nodemon --ignore docs server.js"}, {"startup": "dev"}),
        ({"dev": "node --watch server.js"}, {"startup": "dev"}),
        (
            {"start": "npm run build && node .", "build": "jest && tsc"},
            {"build": "build", "startup": "start"},
        ),
    ],
)
def test_no_check_is_a_watcher_or_the_documentation_site(tmp_path, scripts, chosen):
    project = layout(tmp_path / "app", {"package.json": json.dumps({"scripts": scripts})})
    assert guess_commands(str(project)) == {check: f"npm run {name}" for check, name in chosen.items()}


def test_a_makefile_that_serves_its_manual_has_no_start_command(tmp_path):
    project = layout(tmp_path / "app", {"Makefile": "test:\n\tpytest\nserve:\n\tmkdocs serve\n"})
    assert guess_commands(str(project)) == {"tests": "make test"}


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
