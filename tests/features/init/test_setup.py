"""`init` on a real terminal: what it asks, what it installs, and what it leaves alone."""

import os
import tomllib

import pytest

from helpers import HYGIENE, ROOMY, configure, expired_task, hygiene, program, repository, state_of, write
from terminal import Terminal

FOLDERS, CLEAN, HOOK, ALERTS = "Which folders?", "Clean unattended?", "Hook Claude Code", "should alerts go?"
PROJECT = "Add that?"


@pytest.fixture(autouse=True)
def crontab(home, tmp_path, monkeypatch):
    """A machine with cron, a desktop, two agent tools, a task and a project."""
    table = write(tmp_path / "crontab", "")
    program(tmp_path, "crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    program(tmp_path, "notify-send", f'echo "$@" >> {tmp_path}/desktop')
    program(tmp_path, "page", f'cat >> {tmp_path}/"$1"')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    monkeypatch.setenv("DISPLAY", ":99")
    write(home / ".claude/settings.json", "{}")
    (home / ".codex").mkdir()
    expired_task(home / "agent-output/task")
    repository(home / "code/shop", **{"AGENTS.md": "Mine\n"})
    return table


def init(*dialogue, arguments=(), status=0):
    """Answer each question, and return all that was said. One question more would never end."""
    said = ""
    with Terminal(*HYGIENE, "init", *arguments) as terminal:
        for question, answer in dialogue:
            said += terminal.until(question) + question + terminal.until("] ")
            terminal.type(answer if answer in ("\x03", "\x04") else f"{answer}\n")
        ended = terminal.wait(30)
        while terminal.read(0):
            pass
        said += terminal.output.decode()
    assert (ended, "Traceback" in said) == (status, False), said
    return " ".join(said.split())


def jobs(crontab):
    return {line.split()[-1]: line.split()[0] for line in crontab.read_text().splitlines()}


def config(home):
    return tomllib.loads((home / ".config/hygiene/config.toml").read_text())


def test_four_answers_set_the_machine_up_and_the_project_waits_its_turn(home, tmp_path, crontab):
    project = [home / "code/shop"]
    said = init((FOLDERS, ""), (CLEAN, "y"), (HOOK, "y"), (ALERTS, ""), arguments=project)
    assert config(home) == {
        "version": 1,
        "roots": [{"path": "~/code", "kind": "repos"}, {"path": "~/agent-output", "kind": "tasks"}],
        "guard": {"reclaim": True},
        "alert": {"desktop": True},
    }
    assert jobs(crontab) == {"alert": "*/5", "purge": "10"}
    assert "SessionStart" in (home / ".claude/settings.json").read_text()
    assert "Test alert" in (tmp_path / "desktop").read_text()
    for phrase in (
        "merged, clean worktrees",
        "reached the desktop",
        "schedule remove",
        "`hygiene init` again",
    ):
        assert phrase in said
    assert "/bin/sh" not in said and "[[roots]]" not in said
    assert (home / "agent-output/task/node_modules").exists() and not (project[0] / ".hygiene.toml").exists()

    init((PROJECT, "y"), arguments=project)
    assert "## Disk budget" in (project[0] / "AGENTS.md").read_text()
    before = state_of(home), crontab.read_text(), (tmp_path / "desktop").read_text()
    assert "set up already" in init(arguments=project)
    assert (state_of(home), crontab.read_text(), (tmp_path / "desktop").read_text()) == before


def test_alerts_alone_schedule_no_purge_and_cleaning_can_follow(home, tmp_path, crontab):
    said = init((FOLDERS, ""), (CLEAN, ""), (HOOK, ""), (ALERTS, "page 'my pager'"))
    assert (jobs(crontab), "guard" in config(home)) == ({"alert": "*/30"}, False)
    assert "Test alert" in (tmp_path / "my pager").read_text() and not (tmp_path / "desktop").exists()
    assert "Nothing is deleted on a schedule" in said and "hook remove" not in said
    assert (home / ".claude/settings.json").read_text() == "{}"
    assert "something else" not in hygiene("schedule").stdout
    assert "Already installed" in hygiene("schedule", "install", "--no-purge").stdout
    init((CLEAN, "y"), (HOOK, "n"))
    assert jobs(crontab) == {"alert": "*/5", "purge": "10"}


def test_declining_everything_installs_nothing(home, crontab):
    said = init((FOLDERS, "none"), (CLEAN, "n"), (HOOK, "n"), (ALERTS, "none"))
    assert (config(home), jobs(crontab)) == ({"version": 1, "alert": {"desktop": False}}, {})
    assert "No alert is sent" in said


def test_a_bad_answer_is_asked_again_and_files_are_shown_on_request(home):
    (home / "my runs").mkdir()
    said = init(
        *((FOLDERS, answer) for answer in ("?", "~/absent", "~", "'open", "'~/my runs', ~/code/shop")),
        *((CLEAN, answer) for answer in ("?", "maybe", "n")),
        *((HOOK, answer) for answer in ("?", "n")),
        *((ALERTS, answer) for answer in ("absent-pager", "page a | page b", "none")),
    )
    assert config(home)["roots"] == [
        {"path": "~/my runs", "kind": "tasks"},
        {"path": "~/code/shop", "kind": "repos"},
    ]
    assert said.count("hygiene: ") == 6
    assert all(text in said for text in ("[[roots]]", "purge --yes", "*/5", "SessionStart"))


@pytest.mark.parametrize("key", ["\x03", "\x04"])
def test_leaving_before_the_last_answer_writes_nothing(home, crontab, key):
    before = state_of(home)
    init((FOLDERS, ""), (CLEAN, "y"), (HOOK, "y"), (ALERTS, key), status=130)
    assert (state_of(home), jobs(crontab)) == (before, {})


def test_what_a_person_wrote_stays(home, tmp_path, crontab):
    text = '# mine\n[guard]\nreclaim = false\n[alert]\ncommand = "page pager"\n'
    written = configure(text, tasks=home / "agent-output").read_text()
    init((CLEAN, "y"), (HOOK, "n"))
    assert (home / ".config/hygiene/config.toml").read_text() == written
    assert jobs(crontab) == {"alert": "*/30", "purge": "10"}
    assert (tmp_path / "pager").exists() and (tmp_path / "desktop").exists()


def test_turning_the_guard_on_keeps_a_purge_at_its_own_time(home, crontab):
    file = configure(f'# mine\n{ROOMY}[guard]\nmin_idle = "3h"\n', tasks=home / "agent-output")
    hygiene("schedule", "install", "--yes")
    write(crontab, crontab.read_text().replace("10 12 * * 1", "0 3 * * *"))
    assert "idle for 3 h" in init((CLEAN, "y"), (HOOK, "n"), (ALERTS, "none"))
    assert jobs(crontab) == {"alert": "*/5", "purge": "0"}
    assert file.read_text().startswith("# mine")
    assert config(home)["guard"] == {"min_idle": "3h", "reclaim": True}


def test_a_named_configuration_is_the_one_that_is_scheduled_and_hooked(home, crontab):
    file = home / "other/hygiene.toml"
    init((FOLDERS, ""), (CLEAN, "y"), (HOOK, "y"), (ALERTS, "none"), arguments=("--config", file))
    assert crontab.read_text().count(f"--config {file}") == 2
    assert str(file) in (home / ".claude/settings.json").read_text()
    assert not (home / ".config/hygiene/config.toml").exists()


@pytest.mark.parametrize(("answer", "channel"), [("desktop", "the desktop"), ("false", "your command")])
def test_a_step_that_fails_gets_one_line_and_stops_no_other(home, tmp_path, monkeypatch, answer, channel):
    program(tmp_path, "crontab", "echo not allowed >&2; exit 1")
    monkeypatch.delenv("DISPLAY")
    said = init((FOLDERS, ""), (CLEAN, "y"), (HOOK, "y"), (ALERTS, answer), status=1)
    assert said.count("hygiene: ") == 2
    assert "the schedule is not installed" in said and f"did not reach {channel}" in said
    assert "Nothing is deleted on a schedule" in said and "No alert is sent" in said
    assert "SessionStart" in (home / ".claude/settings.json").read_text()


@pytest.mark.parametrize("how", ["--yes", "--show", "no terminal"])
def test_without_questions_nothing_is_turned_on(home, tmp_path, crontab, how):
    project = home / "code/shop"
    said = hygiene("init", project).stdout if how == "no terminal" else init(arguments=(project, how))
    if how == "--show":
        assert os.listdir(home / ".config") == []
    else:
        assert config(home).keys() == {"version", "roots"} and "`archives = true`" in said
        assert not any("archives" in root for root in config(home)["roots"])
    assert ((project / ".hygiene.toml").exists(), "[[roots]]" in said) == (how == "--yes", how == "--show")
    assert (jobs(crontab), (home / ".claude/settings.json").read_text()) == ({}, "{}")
    assert not (tmp_path / "desktop").exists()
