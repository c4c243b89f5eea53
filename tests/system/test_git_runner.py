"""Git through GitPython: any object format, any way to write a setting, and no inherited variable."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import age, commit, configure, git, hygiene, items, purge, repository, worktree, write
from hygiene_tui.core.objection import Code
from hygiene_tui.system.git import git_files


def test_a_sha_256_worktree_is_judged_shelved_purged_and_restored(root, tmp_path):
    main = tmp_path / "main"
    git(tmp_path, "init", "--object-format=sha256", "-b", "main", main)
    commit(main, {"a.txt": "one"})
    clean, dirty = (worktree(main, root / name) for name in ("clean", "dirty"))
    write(dirty / "a.txt", "two")
    assert {path: items(age(root))[path].verdict for path in (clean, dirty)} == {
        clean: "purge",
        dirty: "keep",
    }
    assert len(purge(root)[clean].commit) == 64 and hygiene("shelve", dirty, "--yes").returncode == 0
    assert [hygiene("restore", path, "--yes").returncode for path in (clean, dirty)] == [0, 0]
    assert [(path / "a.txt").read_text() for path in (clean, dirty)] == ["one", "two"]


@pytest.mark.parametrize(
    "text",
    [
        b'[remote "origin"]\n\turl = /a b # backup\n[core]\n\tbare = true ; why\n',
        b'\xef\xbb\xbf[Remote "origin"]\r\n\tURL="/a b"\r\n[CORE]\r\n\tbare\r\n',
        b'[user]\nname = Jos\xe9\n[remote "origin"]\n# url = /old\nurl = /a b\n[core]\nbare = yes\n',
    ],
)
def test_settings_read_as_git_reads_them(tmp_path, text):
    write(tmp_path / "config", text)
    settings = git_files.read_config(str(tmp_path))
    assert git(tmp_path, "config", "-f", "config", "remote.origin.url") == "/a b"
    assert git_files.urls_by_remote(settings) == {"origin": ("/a b",)}
    assert git_files.is_true(settings, "core.bare")


def test_a_comment_does_not_make_two_clones_each_others_backup(tmp_path):
    first, other = repository(tmp_path / "temp/one"), tmp_path / "temp/other"
    git(tmp_path, "clone", first, other)
    git(first, "remote", "add", "origin", other)
    git(first, "fetch", "origin")
    for file, url in ((first / ".git/config", other), (other / ".git/config", first)):
        write(file, file.read_text().replace(f"= {url}", f"= {url} # backup"))
    configure(temp=age(tmp_path / "temp"))
    assert [item.has_objection(Code.UNPUSHED) for item in items().values()] == [True, True]


def test_gitpython_is_loaded_only_when_there_is_a_checkout(root, tmp_path):
    code = "import sys, helpers; helpers.look(sys.argv[1]); print('git' in sys.modules)"
    command = [sys.executable, "-c", code, root]

    def is_loaded():
        return subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}, capture_output=True
        ).stdout

    assert is_loaded() == b"False\n"
    worktree(repository(tmp_path / "main"), root / "tree")
    assert is_loaded() == b"True\n"
