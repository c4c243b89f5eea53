"""What a session is found to have left, and what was there before it."""

import subprocess
import sys

import pytest

from helpers import MB, commit, git, python, repository, state_of, worktree, write
from hygiene_tui.harness.handoff.new_findings import findings_since, findings_since_merge_base, take_baseline
from hygiene_tui.harness.handoff.stray import stray_lines

CONFLICT = "<" * 7 + " HEAD\none\n=======\ntwo\n" + ">" * 7 + " other\n"
SERVER = python("import socket; s = socket.create_server(('127.0.0.1', 0))")


@pytest.fixture
def project(tmp_path):
    files = {
        ".hygiene.toml": '[handoff]\nprogress = "PROGRESS.md"\n',
        "PROGRESS.md": "- login\n",
        "src/old.js": "one\ndebugger;\n" + "filler\n" * 20,
        "src/coupon_codes.js": "coupons",
    }
    return repository(tmp_path / "shop", **files)


def found(findings):
    return {(finding.kind, finding.path) for finding in findings}


def since(project, baseline):
    return found(findings_since(str(project), baseline))


def test_every_kind_of_finding_is_listed_and_nothing_is_touched(project, tmp_path, spawn):
    baseline = take_baseline(str(project))
    commit(project, {"cart.test.js": "it.only('adds', () => {})\n"}, days=0)
    for name, content in {
        "app.js": CONFLICT,
        "a.py": "breakpoint()\n",
        "tmp_fix.py": "",
        "a.bak": "",
    }.items():
        write(project / name, content)
    write(project / "dump.sql", 11 * MB)
    (project / "src/coupon_codes.js").unlink()
    worktree(project, tmp_path / "try")
    spawn(*SERVER, cwd=project)
    before = state_of(project)
    assert since(project, baseline) == {
        ("conflict marker", "app.js"),
        ("focused test", "cart.test.js"),
        ("debugger statement", "a.py"),
        ("scratch script", "tmp_fix.py"),
        ("backup file", "a.bak"),
        ("big untracked file", "dump.sql"),
        ("unrecorded deletion", "src/coupon_codes.js"),
        ("worktree", str(tmp_path / "try")),
        ("server", "."),
    }
    assert state_of(project) == before
    later = take_baseline(str(project))
    assert since(project, later) == set(), "all of it was there before the next session"


def test_an_old_finding_may_move_and_a_second_copy_is_new(project):
    baseline = take_baseline(str(project))
    (project / "src/old.js").rename(project / "src/renamed.js")
    assert since(project, baseline) == set()
    git(project, "add", "-A")
    text = write(project / "src/renamed.js", "top\n" + (project / "src/renamed.js").read_text()).read_text()
    assert since(project, baseline) == set()
    write(project / "src/renamed.js", text + "debugger;\n")
    (first,) = findings_since(str(project), baseline)
    write(project / "src/renamed.js", "more\n" + text + "debugger;\n")
    (moved,) = findings_since(str(project), baseline)
    assert (moved.key, moved.line) == (first.key, first.line + 1)


def test_a_deletion_that_the_progress_file_names_is_no_finding(project):
    baseline = take_baseline(str(project))
    (project / "src/coupon_codes.js").unlink()
    write(project / "PROGRESS.md", "- Dropped coupon codes\n")
    assert since(project, baseline) == set()


def test_older_commits_that_the_session_checks_out_are_not_its_findings(project):
    git(project, "switch", "-c", "theirs")
    commit(project, {"theirs.js": "debugger;\n"}, days=3)
    git(project, "switch", "main")
    baseline = take_baseline(str(project))
    git(project, "merge", "theirs")
    write(project / "ours.js", "debugger;\n")
    assert since(project, baseline) == {("debugger statement", "ours.js")}


def test_what_others_pushed_meanwhile_is_not_the_sessions(project, tmp_path):
    git(tmp_path, "clone", project, "ours")
    baseline = take_baseline(str(ours := tmp_path / "ours"))
    git(project, "rm", "src/coupon_codes.js")
    commit(project, {"theirs.js": "debugger;\n"}, days=0)
    git(ours, "pull")
    commit(ours, {"ours.js": "debugger;\n"}, days=0)
    assert since(ours, baseline) == {("debugger statement", "ours.js")}


def test_without_a_baseline_the_merge_base_decides(project, tmp_path, spawn, monkeypatch):
    base = git(project, "rev-parse", "HEAD")
    git(project, "switch", "-c", "cart")
    commit(project, {"cart.js": "debugger;\n"})
    spawn(*SERVER, cwd=project / "src")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "a-session")
    spawn(*SERVER, cwd=project)
    commit_found, findings = findings_since_merge_base(str(project))
    assert (commit_found, found(findings)) == (base, {("debugger statement", "cart.js"), ("server", ".")})


def test_a_project_below_the_top_and_one_without_commits_or_git(project, tmp_path):
    git(tmp_path, "init", "new")
    (tmp_path / "plain").mkdir()
    for folder, expected in ((project / "src", 1), (tmp_path / "new", 1), (tmp_path / "plain", 0)):
        baseline = take_baseline(str(folder))
        write(project / "above.js", "debugger\n")
        write(folder / "x.js", "debugger\n")
        assert [finding.path for finding in findings_since(str(folder), baseline)] == ["x.js"] * expected


def test_no_command_of_the_repository_runs_and_gitpython_is_not_imported(project, tmp_path):
    commit(project, {".gitattributes": "* filter=mine diff=mine\n"})
    for key in ("filter.mine.clean", "diff.mine.textconv", "core.fsmonitor"):
        git(project, "config", key, f"touch {tmp_path}/ran; cat")
    write(project / "app.js", "two\n")
    code = (
        "import sys; from hygiene_tui.harness.handoff.new_findings import *\n"
        "findings_since('.', take_baseline('.')); sys.exit('git' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=project, check=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.ts", "if (x) { debugger }\n", "debugger statement"),
        ("a.js", "const q = /'/; \r\n  debugger\r\n", "debugger statement"),
        ("a.js", "describe('a', () => { it.only('b', f) })\n", "focused test"),
        ("a.js", "test.describe.only('a', f)\n", "focused test"),
        ("a.js", "fit('a', f)\n", "focused test"),
        ("a.py", "import pdb; pdb.set_trace()\n", "debugger statement"),
        ("a.rb", "  binding.pry\n", "debugger statement"),
        ("a.rs", "fn a<'b>() {\n    dbg!(x);\n}\n", "debugger statement"),
        ("tests/test_a.py", CONFLICT, "conflict marker"),
        ("a.md", CONFLICT, "conflict marker"),
        ("a.js", "// debugger;\nconst a = `\ndebugger;\n`; /*\nit.only('a')\n*/ x.debugger;\n", None),
        ("a.js", "fit(model, data)\nconst kinds = ['debugger']\nlet it = {only: 1}\n", None),
        ("a.js", "// eslint-disable-next-line no-debugger\ndebugger;\n", None),
        ("a.py", '"""Try:\n\nbreakpoint()\n"""\ndef breakpoint(): ...\nself.breakpoint()\n', None),
        ("a.md", f"```\n{CONFLICT}```\n", None),
        ("tests/test_a.py", f'TEXT = """\n{CONFLICT}"""\n', None),
        ("a.rst", "Title\n=======\n", None),
    ],
)
def test_code_counts_and_what_only_quotes_it_does_not(name, text, kind):
    assert [finding.kind for finding in stray_lines(name, text)] == ([kind] if kind else [])
