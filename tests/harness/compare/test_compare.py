"""Trials under several harnesses, and what can be said of the difference."""

import json
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import HYGIENE, as_json, commit, eventually, git, hygiene, is_running, repository, write
from hygiene_tui.cli import run
from hygiene_tui.harness.compare.results import Trial, compare, cost_ratio, rate_difference

TASK = '[[task]]\nname = "fix"\nprompt = "it\'s $HOME"\ncheck = "cat fixed"\naccept = "grep -q good fixed"\n'


def experiment(tmp_path, top="repeats = 1", **harnesses):
    if not (project := tmp_path / "shop").exists():
        repository(project, **{".gitignore": "*.toml\n"})
    tables = (
        f'[[harness]]\nname = "{name}"\ncommand = {json.dumps(command)}\n'
        for name, command in harnesses.items()
    )
    return write(project / "compare.toml", f"{top}\n{''.join(tables)}{TASK}")


def test_retries_share_a_checkout_and_each_trial_gets_a_new_one(tmp_path):
    log = tmp_path / "log"
    note = f'echo "$HYGIENE_TASK $HYGIENE_ATTEMPT $(echo *)" >> {log}; '
    file = experiment(
        tmp_path,
        "repeats = 2\nretries = 1",
        careful=note
        + 'touch tried; case $HYGIENE_FEEDBACK in *fixed*) echo "good $HYGIENE_PROMPT" > fixed; esac',
        hasty=note + f"head -c 3000000 /dev/zero > fixed; sleep 300 & echo $! > {tmp_path}/pid",
    )
    document = as_json("compare", file)
    assert log.read_text().splitlines() == ["fix 1 app.js", "fix 2 app.js tried", "fix 1 app.js"] * 2
    keys = ("name", "completion_rate", "mean_retries", "bugs_caught", "bugs_escaped")
    careful, hasty = document["harnesses"]
    assert [[harness[key] for key in keys] for harness in (careful, hasty)] == [
        ["careful", 1, 1, 2, 0],
        ["hasty", 0, 0, 0, 2],
    ]
    assert careful["peak_bytes"] < 3_000_000 < hasty["peak_bytes"]
    assert (document["changed_result"], document["changed_cost"]) == (None, None)
    first = Path(document["trials"][0]["folder"])
    assert "+good it's $HOME" in (first / "evidence/changes.diff").read_text()
    assert "fixed" in (first / "evidence/check-1.log").read_text()
    assert sorted(path.name for path in first.iterdir()) == ["evidence", "receipt.json"]
    assert (git(file.parent, "worktree", "list").count("\n"), git(file.parent, "status", "-s")) == (0, "")
    assert not is_running((tmp_path / "pid").read_text())


def test_a_lone_harness_is_compared_with_its_last_run(tmp_path):
    first = hygiene("compare", experiment(tmp_path, "repeats = 4\nretries = 0", mine="echo good > fixed"))
    assert "no earlier run" in first.stdout and "[4/4] mine, fix: complete" in first.stderr
    second = hygiene("compare", experiment(tmp_path, "repeats = 4\nretries = 0", mine="true")).stdout
    assert "mine against its last run" in second and "result?  yes\n    completion  -1.00" in second


@pytest.mark.parametrize(
    ("changed", "pairs"), [("CLAUDE.md", 1), (".claude/settings.json", 1), ("app.js", 0), ("the check", 0)]
)
def test_a_last_run_is_paired_only_if_no_more_than_the_harness_changed(tmp_path, changed, pairs):
    hygiene("compare", file := experiment(tmp_path, mine="echo good > fixed"))
    if changed == "the check":
        write(file, file.read_text().replace("cat fixed", "test -s fixed"))
    else:
        commit(file.parent, {changed: "new"})
    assert [comparison["pairs"] for comparison in as_json("compare", file)["comparisons"]] == [pairs]


def test_trials_share_no_refs_and_no_environment_and_their_commits_are_kept(tmp_path, monkeypatch):
    work = "git switch -c fix && git tag v && echo good > fixed && git add fixed && git commit -m solution"
    alone = f'test -z "$(git remote)$VIRTUAL_ENV$PYTHONPATH" && ! command -v in-venv && {work}'
    project = (file := experiment(tmp_path, "repeats = 2\nretries = 0", mine=alone)).parent
    git(project, "config", "user.name", "A B")
    git(project, "config", "user.email", "a@example.invalid")
    write(tmp_path / "venv/bin/in-venv").chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin", prepend=":")
    monkeypatch.setenv("PYTHONPATH", f"{project}/src")
    before = git(project, "for-each-ref")
    trials = as_json("compare", file)["trials"]
    assert ([trial["complete"] for trial in trials], git(project, "for-each-ref")) == ([True, True], before)
    git(project, "fetch", f"{trials[0]['folder']}/evidence/commits.bundle", "fix")
    assert git(project, "log", "-1", "--format=%an %s", "FETCH_HEAD") == "A B solution"


def test_a_commit_that_a_harness_walked_away_from_is_kept(tmp_path):
    work = "touch new; git add new; git -c user.name=A -c user.email=a@b commit -m left; git checkout HEAD^"
    done = hygiene("compare", file := experiment(tmp_path, "repeats = 1\nretries = 0", mine=work))
    assert "No trial of fix was complete" in done.stdout
    git(file.parent, "fetch", next(tmp_path.rglob("commits.bundle")), "refs/left/*:refs/left/*")
    assert git(file.parent, "log", "-1", "--format=%s", "--glob=refs/left") == "left"


@pytest.mark.parametrize(
    ("harness", "check", "cause"),
    [
        ("no-such-agent > log", "cat fixed", "the harness b exited 127"),
        ("exit 1", "touch stray; false", "the harness b exited 1 and changed nothing"),
        ("true", "./absent.sh", "`check` exited 127"),
    ],
)
def test_a_broken_experiment_ends_after_one_round_with_no_verdict(tmp_path, harness, check, cause):
    file = experiment(tmp_path, "repeats = 4", a="echo good > fixed; exit 1", b=harness)
    done = hygiene("compare", write(file, file.read_text().replace("cat fixed", check)), "--json")
    document = json.loads(done.stdout)
    assert (done.returncode, len(document["trials"]), document["comparisons"]) == (1, 2, [])
    assert cause in done.stderr.splitlines()[-1]


def test_an_answer_that_rests_on_a_harness_that_did_not_start_is_withheld():
    good = [Trial("a", "fix", repeat, True, 0, 0, 0, 1, 1, None, "") for repeat in range(8)]
    bad = [replace(trial, complete=not trial.repeat) for trial in good]
    absent = [trial if trial.complete else replace(trial, harness_error="exited 1") for trial in bad]
    assert [compare("b", trials, "a", good).result.changed for trials in (bad, absent)] == [True, None]


def test_limits_end_a_trial_and_the_next_one_runs(tmp_path):
    top = 'repeats = 1\ntimeout = "4s"\nmax_size = "1MB"'
    file = experiment(tmp_path, top, slow="sleep 300", big="head -c 3000000 /dev/zero > fixed")
    trials = as_json("compare", file)["trials"]
    assert [(trial["complete"], trial["stopped_by"]) for trial in trials] == [
        (False, "timeout"),
        (False, "max-size"),
    ]


def test_ctrl_c_keeps_the_finished_trials_and_leaves_nothing(tmp_path, spawn):
    pid = tmp_path / "pid"
    file = experiment(tmp_path, quick="echo good > fixed", stuck=f"echo $$ > {pid}; exec sleep 300")
    process = spawn(*HYGIENE, "compare", file, "--json", ready=False, stderr=subprocess.DEVNULL)
    eventually(lambda: pid.exists() and pid.read_text())
    process.send_signal(signal.SIGINT)
    document = json.load(process.stdout)
    assert (process.wait(), [trial["harness"] for trial in document["trials"]]) == (130, ["quick"])
    assert len(json.loads(Path(document["record"]).read_text())["trials"]) == 1
    assert not is_running(pid.read_text()) and "\n" not in git(file.parent, "worktree", "list")


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("repeats = 0", "from 1 to"),
        ("retries = true", "whole number"),
        ("repeat = 2", "did you mean 'repeats'"),
        ('[[harness]]\nname = "a"\ncommand = "true"', "named 'a'"),
        ('[[task]]\nname = "b"\nprompt = "p"', "check is missing"),
        ("repeats =", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(tmp_path, home, capsys, top, cause):
    assert run(["compare", str(experiment(tmp_path, top, a="true"))]) == 2
    assert cause in capsys.readouterr().err and not list(home.rglob("runs"))


def test_the_file_must_be_in_a_repository(tmp_path, capsys):
    loose = experiment(tmp_path, a="true").rename(tmp_path / "loose.toml")
    assert (run(["compare", str(loose)]), "not in a git repository" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(
    ("ours", "theirs", "count", "changed"),
    [
        (3, 0, 3, None),
        (4, 0, 4, True),
        (4, 1, 4, None),
        (5, 5, 5, None),
        (9, 2, 10, True),
        (25, 25, 25, False),
    ],
)
def test_a_result_has_changed_only_when_the_trials_show_it(ours, theirs, count, changed):
    assert rate_difference(ours, theirs, count).changed is changed


def test_the_interval_for_a_result_is_the_published_one():
    # Newcombe (1998), method 11, for 9/10 against 3/10.
    assert rate_difference(9, 3, 10).interval == pytest.approx((0.1013, 0.8387), abs=0.001)


@pytest.mark.parametrize(
    ("pairs", "changed"),
    [
        ([(20, 10), (21, 10)], None),
        ([(20, 10), (210, 100), (19, 10)], True),
        ([(20, 10), (9, 10), (14, 10)], None),
        ([(10.1, 10), (9.9, 10), (10, 10)], False),
        ([(0.02, 0.01)] * 5, False),
    ],
)
def test_a_cost_has_changed_only_beyond_its_spread_and_the_meters_noise(pairs, changed):
    assert cost_ratio(pairs, noise=0.2).changed is changed
