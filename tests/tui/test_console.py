"""Projects, decisions, sessions and the explorer, on the screen."""

import json
import os
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from driver import dashboard
from helpers import MB, SESSION, commit, installed, is_running, layout, python, repository, worktree, write
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core.errors import PurgeRunning
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan, with_sessions
from hygiene_tui.features import session_cleanup
from hygiene_tui.features.demo.scope import demo_scope
from hygiene_tui.system.processes.agent_activity import title_in


async def test_a_decision_marks_only_what_a_plan_may_take_and_opens_on_the_rest(home):
    web = repository(home / "code/web")
    trees = [worktree(web, home / "code" / name) for name in "ab"]
    for tree in trees:
        installed(tree, {"a.js": MB}, days=3)
    layout(home / ".claude", [f"projects/-x/{number}.jsonl" for number in range(20)])
    async with dashboard(size=(80, 24)) as ui:
        await ui.press("p")
        await ui.until("2 finished worktrees")
        assert "node_modules" not in ui.text()
        await ui.press("space")
        assert {item.path for item in ui.view.chosen} == set(map(str, trees))
        await ui.press("space", "left", "j", "space")
        await ui.until("Read each row")
        assert ui.view.chosen == []
        await ui.press("j", "space")
        assert len(ui.view.chosen) == 20


async def test_the_preview_opens_at_its_top_and_a_filter_keeps_the_counts(root):
    for number in range(40):
        installed(root / f"task-{number}", {"a.js": "x"}, days=0 if number % 2 else 9)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("p")
        await ui.until("21 dependency")
        await ui.press("1", "slash", *"task-1", "enter")
        await ui.until("1 Projects 11/41")
        assert "5 Activity" in ui.text()


async def test_a_worktree_shows_its_commits_and_its_diff_and_git_writes_nothing(root, tmp_path):
    commit(tree := worktree(repository(tmp_path / "main"), root / "tree"), {"new.js": "[b]one\n"})
    write(tree / "app.js", "two\n"), write(tree / "plan.md")
    index = tmp_path / "main/.git/worktrees/tree/index"
    before = index.stat().st_mtime_ns
    async with dashboard(root) as ui:
        await ui.press("2")
        await ui.until(lambda: "2 files changed" in ui.text() and "Commits" in ui.text())
        await ui.press("i")
        await ui.until(
            lambda: all(phrase in ui.text() for phrase in ("+[b]one", "+two", "untracked: plan.md"))
        )
    assert index.stat().st_mtime_ns == before


async def test_a_folder_that_vanishes_in_the_explorer_is_no_crash(root, home):
    write(root / "task/deep/file", MB)
    async with dashboard(root) as ui:
        await ui.press("enter")
        await ui.until(lambda: "deep/" in ui.text() and "measuring" not in ui.text())
        shutil.rmtree(root / "task/deep")
        ui.app.screen.action_go(str(root / "task/deep"))
        await ui.until("it is gone")
    assert not list(home.rglob("crashes"))


async def test_suspects_are_marked_and_stopped_together(root, spawn):
    left = os.environ | {"CODEX_THREAD_ID": SESSION}
    first, second, third = (spawn(*python(""), env=left, cwd=root / "control") for _ in range(3))
    async with dashboard(root) as ui:
        await ui.press("4", "slash", *str(root), "enter")
        await ui.until(
            lambda: sum(session.state == "suspected" for session in ui.view.snapshot.sessions) >= 3
        )
        await ui.press("space", "j", "space", "x")
        await ui.until("Stop 2 suspects?")
        await ui.agree()
        await ui.until(lambda: first.poll() and second.poll())
    assert third.poll() is None


@pytest.mark.parametrize(
    "lines",
    [
        [{"type": "user", "isMeta": True, "message": {"role": "user", "content": "Not this"}}],
        [{"payload": {"role": "user", "content": [{"type": "input_text", "text": "<environment>"}]}}],
        ["user", {"type": "user", "content": 7}],
    ],
)
def test_a_title_is_the_first_thing_that_a_person_typed(tmp_path, lines):
    prompt = {"type": "user", "message": {"role": "user", "content": [{"text": " Fix the\nlogin"}]}}
    file = write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, [*lines, prompt])))
    assert title_in(str(file)) == "Fix the login"


def test_a_title_leaves_out_what_a_hook_put_before_the_prompt(tmp_path):
    prompt = {"type": "user", "content": [{"text": "<hook_context>hygiene: hello</hook_context>\n\nFix it"}]}
    assert title_in(str(write(tmp_path / "t.jsonl", json.dumps(prompt)))) == "Fix it"


@pytest.mark.parametrize("dirty", [False, True])
def test_all_that_an_ended_session_left_goes_at_once_and_work_stays(dirty):
    with demo_scope(None) as scope, closing(Context(scope)) as context:
        tree, sessions = (
            f"{scope.places.home}/code/worktrees/gift-cards",
            with_sessions(context, scan(context)).sessions,
        )
        (ended,) = (session for session in sessions if session.is_over)
        if dirty:
            write(f"{tree}/plan.md")
        preview = session_cleanup.preview(context, ended)
        assert [why[:11] for _, why in preview.stays] == (["uncommitted"] if dirty else [])
        session_cleanup.carry_out(context, preview)
        assert (os.path.exists(tree), os.path.exists(ended.run.scratch)) == (dirty, False)
        assert [is_running(session.members[0].id.pid) for session in sessions] == [
            session is not ended for session in sessions
        ]
        assert ended.title == "Add gift cards to the checkout"
        assert not any(b"gift cards" in file.read_bytes() for file in _files(scope.places.state))


def test_a_clean_up_stops_nothing_while_another_purge_runs():
    with demo_scope(None) as scope, closing(Context(scope)) as context:
        (ended,) = (session for session in with_sessions(context, scan(context)).sessions if session.is_over)
        preview = session_cleanup.preview(context, ended)
        with purge_lock(scope.places.state, ()), pytest.raises(PurgeRunning):
            session_cleanup.carry_out(context, preview)
        assert is_running(preview.processes[0].id.pid) and os.path.exists(ended.run.scratch)


@pytest.mark.parametrize("why", ["has been resumed", "may have made it", "does not name it"])
def test_a_worktree_that_may_be_another_sessions_stays(why):
    with demo_scope(None) as scope, closing(Context(scope)) as context:
        tree, sessions = (
            f"{scope.places.home}/code/worktrees/gift-cards",
            with_sessions(context, scan(context)).sessions,
        )
        (ended,) = (session for session in sessions if session.is_over)
        live = next(session.run for session in sessions if session.run and not session.is_over)
        if why == "does not name it":
            write(Path(ended.run.transcript), json.dumps({"cwd": f"{tree}-2"}))
        elif why == "has been resumed":
            context.run_records.save(replace(live, session_id=ended.run.session_id))
        else:
            context.run_records.save(replace(live, repository=ended.run.repository, worktrees_before=()))
        preview = session_cleanup.preview(context, ended)
        session_cleanup.carry_out(context, preview)
        assert why in dict(preview.stays)[tree] and os.path.exists(tree)
        assert preview.in_scratch == ("probe.json",)


def _files(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]
