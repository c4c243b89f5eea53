"""What `g` and `status` say when the cause lies in a repository's store."""

import os

from helpers import MB, commit, git, repository, write
from hygiene_tui.features.usage.triage import about_git


def test_unreachable_objects_are_measured_and_the_command_frees_them(home):
    main = repository(home / "web")
    commit(main, {"kept.bin": os.urandom(2 * MB)})
    assert "All of it is history" in next(about_git(f"{main}/.git"))
    git(main, "add", write(main / "dump.bin", os.urandom(3 * MB)))
    git(main, "reset")
    size, command, loses = about_git(f"{main}/.git")
    assert size.startswith("3 MB is unreachable") and "never committed" in loses
    git(main, *command.partition(f"git -C {main} ")[2].split())
    assert "All of it is history" in next(about_git(f"{main}/.git"))


def test_what_an_interrupted_fetch_left_is_no_history(home):
    left = write((main := repository(home / "web")) / ".git/objects/pack/tmp_pack_a1B2c3", 3 * MB)
    size, command, _ = about_git(f"{main}/.git")
    git(main, *command.partition(f"git -C {main} ")[2].split(), days=0)
    assert (size[:18], left.exists()) == ("3 MB is unfinished", False)
