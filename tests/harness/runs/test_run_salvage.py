"""What is saved before a run's scratch goes."""

from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    ROOMY,
    configure,
    git,
    hygiene,
    open_context,
    repository,
    write,
)
from hygiene_tui.actions import shortcut
from jobs import purge_later, receipt_in, run

COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty"
DETACHED = f'git worktree add -q --detach "$TMPDIR/w" && cd "$TMPDIR/w" && {COMMIT} -m work'
DETACHED += " && git rev-parse HEAD"


@pytest.fixture(autouse=True)
def runs(home):
    configure(ROOMY)
    return home / ".local/share/hygiene/runs"


@pytest.mark.parametrize(
    "afterwards",
    ["true", "git checkout -q --detach main", 'cd /; rm -r "$TMPDIR/w"', "mv ../w ../moved"],
    ids=["at its head", "left behind", "deleted", "moved"],
)
def test_a_commit_that_only_a_worktree_holds_is_pinned(runs, tmp_path, afterwards):
    main = repository(tmp_path / "main")
    done = run(f"{DETACHED}; {afterwards}", "-q", cwd=main)
    commit, (pin,) = done.stdout.strip(), receipt_in(runs)["pinned"]
    git(main, "gc", "--prune=now")
    assert (pin["commit"], git(main, "rev-parse", f"{pin['ref']}^{{commit}}")) == (commit, commit)
    assert pin["ref"] in done.stderr
    assert (receipt_in(runs)["residue"], git(main, "worktree", "list").count("\n")) == ([], 0)


def test_commits_that_a_branch_holds_get_no_pin(runs, tmp_path):
    main = repository(tmp_path / "main")
    run(f'git worktree add --detach "$TMPDIR/idle"; {DETACHED}; git branch saved', cwd=main)
    assert (receipt_in(runs)["pinned"], git(main, "for-each-ref", "refs/hygiene")) == ([], "")


def test_scratch_stays_when_its_commit_cannot_be_pinned(runs, tmp_path):
    main = repository(tmp_path / "main")
    git(main, "update-ref", "refs/hygiene", "HEAD")
    assert "cannot be saved" in run(DETACHED, cwd=main).stderr
    assert list(runs.glob("*/scratch/w/app.js"))


@pytest.mark.parametrize(("option", "ending"), [("--keep-on-failure", "false"), ("-q", "kill -9 $PPID")])
def test_a_later_purge_saves_commits_and_evidence_too(runs, tmp_path, option, ending):
    main = repository(tmp_path / "main")
    script = f'{DETACHED}; ln -s "$TMPDIR/w/app.js" "$HYGIENE_EVIDENCE"; {ending}'
    commit = run(script, option, cwd=main).stdout.strip()
    with closing(open_context()) as context:
        shortcut.remove(context.runs()[0])  # as a restart does
    (result,) = purge_later().values()
    assert (result.outcome, commit[:12] in result.detail) == ("deleted", True)
    assert git(main, "for-each-ref", "--format=%(objectname)", "refs/hygiene") == commit
    assert next(runs.glob("*/evidence/app.js")).read_text() == "one\n"


def test_evidence_that_links_into_scratch_is_copied_or_reported(runs, tmp_path):
    outside = write(tmp_path / "outside", "outside")
    script = f"""cd "$TMPDIR"; mkdir site; echo a > a; echo b > b; echo page > site/page
        ln -s ../b site/b; ln -s . site/loop; ln -s {outside} hop; cd "$HYGIENE_EVIDENCE"
        ln -s "$TMPDIR/a" short; ln -s ../scratch/a relative; ln -s "$HYGIENE_SCRATCH/site" site
        ln -s "$TMPDIR/hop" hop; ln -s {outside} plain; ln -s "$TMPDIR" all; ln -s "$TMPDIR/gone" gone"""
    done = run(script, "-q")
    (evidence,) = runs.glob("*/evidence")
    names = ("short", "relative", "site/page", "site/b", "site/loop/page", "hop", "plain")
    assert [(evidence / name).read_text().strip() for name in names] == [
        *("a", "a", "page", "b", "page", "outside", "outside")
    ]
    receipt = receipt_in(runs)
    assert sorted(Path(residue["where"]).name for residue in receipt["residue"]) == ["all", "gone"]
    assert (done.stderr.count("dangling link"), str(evidence / "site") in receipt["evidence_copied"]) == (
        2,
        True,
    )
    assert not list(runs.glob("*/scratch"))


DIRTY = 'git worktree add -q --detach "$TMPDIR/w" && cd "$TMPDIR/w" && echo edit >app.js'


@pytest.mark.parametrize(("size", "saved"), [(1000, ["app.js", "new"]), (11_000_000, ["app.js"])])
def test_uncommitted_work_is_named_and_saved_if_it_is_small(runs, tmp_path, size, saved):
    done = run(f"{DIRTY}; head -c {size} /dev/zero >new", "-q", cwd=repository(tmp_path / "main"))
    (work,) = receipt_in(runs)["uncommitted"]
    tree = Path(work["checkout"])
    assert (work["files"], work["saved"], tree.exists()) == (2, len(saved), False)
    assert "uncommitted work" in done.stderr and f"hygiene restore {work['shelf']}" in done.stderr
    assert hygiene("restore", work["shelf"], "--yes").returncode == 0
    assert (sorted(path.name for path in tree.iterdir()), (tree / "app.js").read_text()) == (saved, "edit\n")


def test_work_that_cannot_be_saved_still_goes_and_is_named(runs, home):
    write(home / ".local/state/hygiene/shelves", "a file in the way")
    done = run('git init -q "$TMPDIR/r"; echo work >"$TMPDIR/r/notes"', "-q")
    receipt = receipt_in(runs)
    assert ("it was not saved" in done.stderr, receipt["residue"], receipt["uncommitted"][0]["saved"]) == (
        True,
        [],
        0,
    )


def test_a_clean_worktree_goes_in_silence(runs, tmp_path):
    done = run('git worktree add -q --detach "$TMPDIR/w"', "-q", cwd=repository(tmp_path / "main"))
    assert (done.stderr, receipt_in(runs)["uncommitted"]) == ("", [])
