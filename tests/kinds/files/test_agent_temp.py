"""An agent's temp folder holds its sessions, and beside them whatever people put there."""

import os

import pytest

from helpers import (
    SESSION,
    age,
    configure,
    git,
    items,
    layout,
    purge,
    python,
    repository,
    state_of,
    worktree,
    write,
)

OTHER = SESSION.replace("0", "1")


@pytest.fixture
def temp(tmp_path):
    return layout(tmp_path / f"tmp/claude-{os.getuid()}", [f"-app/{SESSION}/tasks/a.output"])


def test_what_no_session_id_names_is_judged_whole_and_stays(temp, tmp_path):
    layout(temp, ["analysis/src/model.py", f"runs/{OTHER}/a.txt", "-app/notes/plan.md", "loose.txt"])
    git(tmp_path, "clone", "--bare", repository(tmp_path / "main"), temp / "hub.git")
    layout(repository(temp / "-clone", **{".gitignore": OTHER}), [f"{OTHER}/a.txt"])
    write(worktree(tmp_path / "main", temp / "fix") / ".env")
    whole = [
        temp / name for name in ("analysis", "runs", "-app/notes", "loose.txt", "hub.git", "-clone", "fix")
    ]
    age(temp)
    found = {path: item.verdict for path, item in items().items() if temp in path.parents}
    assert found == dict.fromkeys(whole, "review") | {temp / "-app" / SESSION: "purge"}
    before = [state_of(path) for path in whole]
    assert list(purge()) == [temp / "-app" / SESSION]
    assert [state_of(path) for path in whole] == before


def test_a_folder_in_use_is_not_split(temp, spawn):
    control = layout(temp / "-other" / OTHER, ["tasks/a.output"])
    age(temp)
    spawn(*python(""), cwd=temp / "-app")
    assert list(purge()) == [control]


def test_a_worktree_has_the_objections_of_the_session_around_it(temp, tmp_path, spawn):
    main = repository(tmp_path / "main")
    held = worktree(main, temp / "-app" / SESSION / "scratchpad/held")
    control = worktree(main, temp / "-app" / OTHER / "scratchpad/control")
    age(temp)
    spawn(*python(""), env=os.environ | {"CLAUDE_CODE_SESSION_ID": SESSION})
    assert items()[held].verdict == "keep"
    purge()
    assert (held.exists(), control.exists()) == (True, False)


def test_a_sub_agents_transcript_is_offered_only_once_its_session_is_gone(home):
    configure('[presets]\ntranscripts = "purge"')
    project, name = home / ".claude/projects/-code-shop", f"{SESSION}/subagents/agent-a1.jsonl"
    layout(project, [name, "memory/MEMORY.md"])
    orphan = project / name
    age(home)
    assert (list(items()), items()[orphan].may_be_planned, purge(older_than=0)) == ([orphan], False, {})
    resumed = purge(marked=[orphan], meanwhile=lambda: write(project / f"{SESSION}.jsonl"))
    assert (resumed[orphan].outcome, orphan in items()) == ("skipped", False)
