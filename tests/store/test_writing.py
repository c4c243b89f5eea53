"""The one function that writes a person's file."""

import os

import pytest

from helpers import small_disk
from hygiene_tui.store.files import write_atomically

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def test_the_mode_survives_the_umask(home):
    (file := home / "settings").write_text("old")
    file.chmod(0o666)
    write_atomically(str(file), "new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o666)


def test_both_kinds_of_link_see_the_new_text(home):
    (folder := home / "dotfiles").mkdir()
    (folder / "file").write_text("a longer old text")
    (folder / "hard").hardlink_to(folder / "file")
    (folder / "soft").symlink_to("file")
    write_atomically(str(folder / "soft"), "new")
    assert (folder / "soft").is_symlink()
    assert {file.name: file.read_text() for file in folder.iterdir()} == dict.fromkeys(
        ["file", "hard", "soft"], "new"
    )


@as_root
def test_root_takes_no_file_from_its_owner(home):
    (home / "old").write_text("old")
    os.chown(home / "old", 1234, 1235)
    os.chown(home, 1236, 1237)
    for name in ("old", "new"):
        write_atomically(str(home / name), "text")
    assert [((home / name).stat().st_uid, (home / name).stat().st_gid) for name in ("old", "new")] == [
        (1234, 1235),
        (1236, 1237),
    ]


@pytest.mark.mounts
@pytest.mark.parametrize("linked", [False, True])
def test_a_full_disk_leaves_the_old_text_and_no_stub(home, linked):
    small_disk(disk := home / "disk", "64k")
    (disk / "file").write_text("old")
    if linked:
        (disk / "twin").hardlink_to(disk / "file")
    before = sorted(os.listdir(disk))
    for name in ("file", "new"):
        with pytest.raises(OSError, match="No space"):
            write_atomically(str(disk / name), "x" * 100_000)
    assert ((disk / "file").read_text(), sorted(os.listdir(disk))) == ("old", before)
