import os

import pytest

from hygiene_tui.system import host


@pytest.mark.parametrize("most", [1, 65_536, 65_537, 10**8])
def test_a_file_is_read_up_to_the_limit(tmp_path, most):
    data = os.urandom(200_000)
    (tmp_path / "file").write_bytes(data)
    assert host.read_bytes(str(tmp_path / "file"), most) == data[:most]


def test_what_is_no_readable_file_gives_nothing_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = os.open(tmp_path / "pipe", os.O_RDWR)
    try:
        assert [host.read_text(str(tmp_path / name)) for name in ("pipe", "absent", ".")] == ["", "", ""]
    finally:
        os.close(writer)
