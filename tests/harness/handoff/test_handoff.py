"""The five checks, the artifact scan, the note and the grades."""

import json
import os
import shlex

import pytest

from helpers import (
    age,
    as_json,
    commit,
    git,
    hygiene,
    is_running,
    layout,
    python,
    refused,
    repository,
    state_of,
    write,
)
from hygiene_tui.harness.handoff.results import Check, CheckResult, HandoffRecord, drift

PROGRESS = "## Done\n- login\n## In progress\n- [ ] cart\n## Next\n- search\n- [x] logo\n"
SERVER = shlex.join(
    python(
        "import socket; s = socket.create_server(('127.0.0.1', 0)); open('.env', 'w').write(str(os.getpid()))"
    )
)


def settings(**changes):
    values = {"build": "true", "tests": "true", "startup": "true", "progress": "PROGRESS.md"} | changes
    return "[handoff]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value)


@pytest.fixture
def project(tmp_path):
    files = {
        ".hygiene.toml": settings(),
        "PROGRESS.md": PROGRESS,
        "src/cart/a.js": "a",
        "src/login/b.js": "b",
    }
    folder = repository(
        tmp_path / "shop",
        **files,
        **{".gitignore": "/node_modules\n.env\n/*.log\n", "tests/fixtures/old.bak": ""},
    )
    return layout(folder, ["node_modules/x/a.tmp", "build.log"])


def results(document):
    return {check["name"]: check["result"] for check in document["checks"]}


def test_a_healthy_project_is_clean_and_quiet(project):
    before = state_of(project)
    document = as_json("handoff", cwd=project / "src")
    assert (document["clean"], document["findings"]) == (True, [])
    assert results(document) == dict.fromkeys(("build", "tests", "progress", "artifacts", "startup"), "pass")
    assert state_of(project) == before


def test_an_unconfigured_check_is_not_clean_and_says_how(project):
    write(project / ".hygiene.toml", settings(tests=None))
    done = hygiene("handoff", project)
    assert (done.returncode, 'add tests = "make test" under [handoff]' in done.stdout) == (1, True)


def test_failures_timeouts_and_floods_are_bounded(project):
    flood = "yes | head -c 50000000; echo the-cause; exit 3"
    write(
        project / ".hygiene.toml",
        settings(
            build=flood,
            tests="echo $$ > .env; sleep 300",
            startup="sleep 300",
            timeout="2s",
            startup_timeout="1s",
        ),
    )
    build, tests, _, _, startup = as_json("handoff", project, status=1)["checks"]
    assert (
        "exited 3" in build["detail"],
        build["output"].endswith("the-cause"),
        len(build["output"]) < 9000,
    ) == (True,) * 3
    assert "timed out" in tests["detail"] and "timed out" in startup["detail"]
    assert not is_running((project / ".env").read_text())


@pytest.mark.parametrize(
    "changes", [{"startup": SERVER}, {"startup": "echo $$ > .env; echo Up now; sleep 300", "ready": "Up now"}]
)
def test_a_server_becomes_ready_and_is_stopped(project, changes):
    write(project / ".hygiene.toml", settings(**changes))
    assert as_json("handoff", project)["clean"]
    assert not is_running((project / ".env").read_text())


def test_progress_must_be_no_older_than_the_work(project, tmp_path):
    write(project / "src/cart/a.js", "new work")
    assert results(as_json("handoff", project, status=1))["progress"] == "fail"
    git(project, "commit", "-am", "work")
    git(tmp_path, "clone", project, "stale")
    assert results(as_json("handoff", tmp_path / "stale", status=1))["progress"] == "fail"
    commit(project, {"PROGRESS.md": PROGRESS + "- more\n"})
    git(tmp_path, "clone", project, "current")
    assert as_json("handoff", project)["clean"] and as_json("handoff", tmp_path / "current")["clean"]


def test_the_artifact_scan_gives_severity_and_location(project, spawn):
    stray = [
        "src/a.js.bak",
        "src/.a.js.swp",
        "x.tmp",
        "src/debug.log",
        "src/node_modules/p/i.js",
        "src/dist/bundle.js",
    ]
    layout(project, dict.fromkeys(stray, "x") | {"src/cart/a.js": "one\n// FIXME: totals\n"})
    process = spawn(*shlex.split(SERVER), cwd=project)
    document = as_json("handoff", project, status=1)
    found = {
        (finding["severity"], finding["kind"], os.path.relpath(finding["path"], project), finding["line"])
        for finding in document["findings"]
    }
    assert found == {
        ("warning", "backup file", "src/a.js.bak", None),
        ("warning", "swap file", "src/.a.js.swp", None),
        ("warning", "temp file", "x.tmp", None),
        ("warning", "log", "src/debug.log", None),
        ("error", "build output", "src/node_modules", None),
        ("error", "build output", "src/dist", None),
        ("info", "marker", "src/cart/a.js", 2),
        ("info", "uncommitted work", ".", None),
        ("info", "process", ".", None),
    }
    assert f"pid {process.pid}, listening on :" in str(document)
    assert all((project / name).exists() for name in stray)


def test_a_folder_without_git_or_a_gitignore(tmp_path):
    folder = layout(tmp_path / "plain", ["package.json", "node_modules/a/b.tmp"])
    assert [finding["kind"] for finding in as_json("handoff", folder, status=1)["findings"]] == [
        "no .gitignore"
    ]


def test_the_note_and_the_grades(project):
    arguments = ("handoff", "--note", "HANDOFF.md", "--quality", "QUALITY.md")
    modules = (
        '[[modules]]\npath = "src/login"\n[[modules]]\npath = "src/cart"\ncheck = "! ls src/cart/*.bak"\n'
    )
    write(project / ".hygiene.toml", settings() + modules)
    for _ in range(2):
        assert hygiene(*arguments, cwd=project).returncode == 0, "our own pages are not work, nor stray files"
    age(write(project / "src/cart/a|b.bak"))
    assert hygiene(*arguments, cwd=project).returncode == 1
    note, quality = (project / "HANDOFF.md").read_text(), (project / "QUALITY.md").read_text()
    assert f"main at {git(project, 'rev-parse', 'HEAD')}" in note
    assert "## Done\n\n- login\n- logo\n\n## In progress\n\n- cart\n\n## Not started\n\n- search\n" in note
    assert "| warning | src/cart/a\\|b.bak |" in note
    assert (
        "| src/cart | F | 42 | -58 | fail | 1 | 0 | 2 |\n"
        "| src/login | A | 100 | same | unchecked | 0 | 0 | 1 |" in quality
    )
    assert "artifacts has started failing: it passed last time" in quality


def test_a_persons_file_is_never_overwritten_and_bad_settings_are_refused(project):
    refused(hygiene("handoff", "--note", "PROGRESS.md", cwd=project), "hygiene did not write it")
    assert (project / "PROGRESS.md").read_text() == PROGRESS
    write(project / ".hygiene.toml", settings(test="x"))
    refused(hygiene("handoff", project), ".hygiene.toml", "did you mean 'tests'")


def test_slowing_shows_as_drift():
    earlier = [
        HandoffRecord(0, (Check("build", CheckResult.PASS, seconds=seconds),)) for seconds in (10, 11, 40)
    ]
    assert list(drift([Check("build", CheckResult.PASS, seconds=13)], earlier)) == []
    assert list(drift([Check("build", CheckResult.PASS, seconds=30)], earlier)) == [
        "build is slowing: 30.0 s, against a median of 11.0 s"
    ]


def test_a_scan_never_runs_a_projects_commands(project):
    write(project / ".hygiene.toml", settings(build="touch ran"))
    for command in ("status", "purge", "audit"):
        hygiene(command, project)
    assert not (project / "ran").exists()


def test_already_is_not_ready(project):
    write(
        project / ".hygiene.toml",
        settings(startup="echo Address already in use; sleep 1; exit 1", ready="ready"),
    )
    assert results(as_json("handoff", project, status=1))["startup"] == "fail"


def test_the_checks_own_output_is_not_work_and_their_daemons_are_stopped(project):
    daemon = "env -i setsid sh -c 'sleep 300 & echo $! > .env' >/dev/null 2>&1"
    write(project / ".hygiene.toml", settings(tests="echo passed > report.xml", startup=daemon))
    assert [as_json("handoff", project)["clean"] for _ in range(2)] == [True, True]
    assert not is_running((project / ".env").read_text())
