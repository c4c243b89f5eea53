import os
import sys
import time

import pytest

from helpers import eventually, is_running
from hygiene_tui.system import children, host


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


def test_work_that_moves_may_outlast_its_patience_and_work_that_stands_still_may_not(monkeypatch):
    now, steps = [0.0], [0]
    monkeypatch.setattr(host.time, "monotonic", lambda: now[0])
    deadline = host.Deadline(lambda: steps[0], patience=3, at_most=100)
    for now[0] in range(50):
        steps[0] += 1
        deadline.check()
    now[0] += 4
    with pytest.raises(TimeoutError, match="no answer in 3 s"):
        deadline.check()
    now[0], steps[0] = 101, -1
    with pytest.raises(TimeoutError, match="no answer in 100 s"):
        deadline.check()


def test_a_slow_call_and_a_slow_child_are_waited_for():
    assert host.call_with_timeout(lambda: [time.sleep(0.01) for _ in range(200)], seconds=1) == [None] * 200
    slow = children.start(
        [sys.executable, "-c", "import time; [time.sleep(.01) for _ in range(200)]; print(1)"]
    )
    assert children.finish(slow, patience=1) == (0, b"1\n", b"")


def test_a_child_that_stands_still_is_killed_with_its_own_children(tmp_path):
    child = children.start(["sh", "-c", f"sleep 300 & echo $! > {tmp_path}/pid; wait"])
    with pytest.raises(TimeoutError):
        children.finish(child, patience=1)
    eventually(lambda: not is_running((tmp_path / "pid").read_text()))


def test_a_child_gets_all_its_input_while_it_answers():
    data = os.urandom(1_000_000)
    assert children.finish(children.start(["cat"]), children.TIMEOUT, stdin=data).output == data
