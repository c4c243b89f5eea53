"""A handoff judges the work that was done, and shows it over time."""

import json

import pytest

from helpers import HYGIENE, age, commit, git, installed, python, repository, worktree, write
from hygiene_tui.cli import run
from hygiene_tui.harness.handoff.progress import read_stages

NOTHING_APPLIES = "[handoff]\nbuild = false\ntests = false\nstartup = false\nprogress = false\n"


@pytest.fixture
def project(tmp_path):
    files = {"src/cart/a.js": "debugger;\n", "src/login/b.js": "b", "old.orig": ""}
    return repository(tmp_path / "shop", **files, **{".hygiene.toml": NOTHING_APPLIES})


@pytest.fixture
def handoff(project, capsys):
    def check(*options):
        status = run(["handoff", str(project), "--json", *map(str, options)])
        document = json.loads(capsys.readouterr().out)
        assert status == (not document.get("clean", True))
        return document

    return check


def faults(document):
    return [finding["kind"] for finding in document["findings"] if finding["severity"] != "info"]


def test_what_main_already_had_is_no_fault_and_what_a_branch_left_is(project, handoff):
    git(project, "rm", ".gitignore")
    git(project, "commit", "-m", "change")
    document = handoff()
    assert (document["clean"], [check["result"] for check in document["checks"]].count("n/a")) == (True, 4)
    git(project, "switch", "-c", "work")
    commit(project, {"a.test.js": "it.only('a', f)\n", "new.orig": ""})
    document = handoff()
    assert faults(document) == ["focused test", "backup file"]
    assert document["since"] == {"commit": git(project, "rev-parse", "main"), "session": None}
    assert [record["clean"] for record in handoff("--history")["history"]] == [True, False]


@pytest.mark.parametrize("branch", ["main", "feature"])
@pytest.mark.parametrize(
    ("fate", "advice"),
    [
        ("left", "merge its work"),
        ("unchanged", "it has no commit of its own; run"),
        ("merged", "its commits are merged; run"),
        ("squashed", "its commits are merged; run"),
        ("edited", "its commits are merged, but it has changes (1 untracked)"),
    ],
)
def test_only_a_worktree_with_unmerged_commits_is_to_be_merged(project, handoff, branch, fate, advice):
    git(project, "checkout", "-B", branch)
    tree = worktree(project, project.parent / "trees/fix")
    if fate != "unchanged":
        commit(tree, {"fix.js": "fixed"})
    if fate == "squashed":
        commit(project, {"fix.js": "fixed"}, days=39)
    if fate in ("merged", "edited"):
        git(project, "merge", "--ff-only", "fix")
    if fate == "edited":
        write(tree / "notes.md")
    (finding,) = (finding for finding in handoff()["findings"] if finding["kind"] == "worktree")
    assert finding["detail"].startswith(advice)


@pytest.mark.parametrize("own_file", [None, "pkg/index.js", "notes.md"])
def test_a_wholly_proven_environment_is_no_work(project, handoff, own_file):
    settings = NOTHING_APPLIES.replace("progress = false", 'progress = "PROGRESS.md"')
    commit(
        project, {".hygiene.toml": settings, "PROGRESS.md": "- cart", ".gitignore": "", "package.json": "{}"}
    )
    environment = installed(project, {"index.js": "one"})
    age(environment, days=1)
    if own_file:
        write(environment / own_file, "two")
    document = handoff()
    assert ("uncommitted work" in [finding["kind"] for finding in document["findings"]]) == bool(own_file)
    assert document["checks"][2]["result"] == ("fail" if own_file else "pass")
    assert faults(document) == ["build output"]


def test_a_recorded_session_is_judged_from_its_start(project, handoff, spawn):
    write(project / "before.bak")
    start = json.dumps({"session_id": "one", "cwd": str(project)})
    agent = "import subprocess; subprocess.run(sys.argv[2:], input=sys.argv[1].encode(), capture_output=True)"
    spawn(*python(agent, start, *HYGIENE, "hook", "event", "codex", "start"))
    commit(project, {"src/login/b.js": "debugger;\n"}, days=0)
    document = handoff()
    assert (faults(document), document["since"]["session"]) == (["debugger statement"], "one")


def test_a_deletion_fails_the_progress_check_until_it_is_recorded(project, handoff):
    settings = NOTHING_APPLIES.replace("progress = false", 'progress = "PROGRESS.md"')
    commit(project, {".hygiene.toml": settings, "PROGRESS.md": "- cart"})
    git(project, "rm", "-r", "src/login")
    assert "deletion of src/login/b.js" in handoff()["checks"][2]["detail"]
    write(project / "PROGRESS.md", "- removed login")
    assert handoff()["clean"]


def test_no_module_gets_an_a_while_the_tests_fail_and_a_page_makes_its_folder(project, handoff):
    tests = 'tests = "echo FAIL src/cart/a.js; exit 1"'
    commit(project, {".hygiene.toml": NOTHING_APPLIES.replace("tests = false", tests)})
    modules = handoff("--quality", project / "a/b/Q.md", "--note", project / "c/N.md")["modules"]
    assert {module["name"]: module["grade"] for module in modules} == {
        "src/cart": "F",
        "src/login": "B",
        ".": "B",
    }
    assert "NOT CLEAN" in (project / "c/N.md").read_text()
    assert run(["handoff", str(project), "--note", str(project / "app.js/N.md")]) == 2


@pytest.mark.parametrize(
    "features",
    [
        [
            {"category": "ui", "description": "a", "steps": ["x"], "passes": True},
            {"description": "b", "status": "in_progress"},
            {"description": "c", "passes": False},
        ],
        {
            "name": "shop",
            "status": "active",
            "features": [
                {"id": 1, "title": "a", "status": "passing"},
                {"id": 2, "title": "b", "status": "blocked"},
                {"id": 3, "title": "c", "status": "not_started"},
            ],
        },
        {"a": {"done": True}, "b": {"state": "in-progress"}, "c": {"status": "incomplete"}},
    ],
)
def test_a_feature_list_is_sorted_into_stages(features):
    assert read_stages(json.dumps(features)) == {"Done": ["a"], "In progress": ["b"], "Not started": ["c"]}


def test_a_conflict_of_any_age_and_a_merge_under_way_never_pass(project, handoff):
    commit(project, {"old.txt": "<" * 7 + " HEAD\na\n"})
    assert faults(handoff()) == ["conflict marker"]
    commit(project, {"old.txt": "a\n"})
    git(project, "switch", "-c", "side")
    commit(project, {"side.txt": ""})
    git(project, "switch", "main")
    git(project, "merge", "--no-ff", "--no-commit", "side")
    assert faults(handoff()) == ["merge under way"]


def test_a_doc_that_names_a_file_that_this_work_removed_is_reported(project, handoff):
    docs = {"README.md": "Run `cart/a.js`.\nSee src/login/b.js.\n", "CHANGELOG.md": "Added src/login/b.js."}
    commit(project, docs)
    git(project, "mv", "src/login/b.js", "src/login/c.js")
    found = [finding for finding in handoff()["findings"] if finding["kind"] == "stale doc"]
    assert [
        (finding["path"][-9:], finding["line"], "now src/login/c.js" in finding["detail"])
        for finding in found
    ] == [("README.md", 2, True)]


def test_the_swap_file_of_an_open_editor_is_no_fault(project, handoff, spawn):
    swap = write(project / ".app.js.swp")
    assert faults(handoff()) == ["swap file"]
    spawn(*python("file = open(sys.argv[1])", swap))
    assert faults(handoff()) == []
