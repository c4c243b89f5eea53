"""An unexpected error gives one line, and a small report that holds no secret."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import eventually, open_context, write
from hygiene_tui.engine import faults
from hygiene_tui.engine.monitor.monitor import Monitor
from hygiene_tui.store import crashes
from terminal import Terminal

SECRET = "sk-dummy-0123456789"
# The real program, with one function replaced by a faulty one.
FAULTY = """
import os, pkgutil, sys, threading
def fault(*arguments, **options):
    local = "a local" + " variable"
    raise {error}
def in_thread(*arguments):
    thread = threading.Thread(target=fault)
    thread.start()
    thread.join()
owner, name = "{target}".rsplit(".", 1)
setattr(pkgutil.resolve_name(owner), name, {replacement})
from hygiene_tui.cli import main
main()
"""


def faulty(target, error="ValueError('boom ' + os.environ['API_KEY'])", replacement="fault"):
    return sys.executable, "-c", FAULTY.format(target=target, error=error, replacement=replacement)


@pytest.fixture(autouse=True)
def folder(home, monkeypatch):
    monkeypatch.setenv("API_KEY", SECRET)
    monkeypatch.setattr(faults, "_saved", {})
    return home / ".local/state/hygiene/crashes"


def the_report(folder, shown):
    (report,) = folder.iterdir()
    text = report.read_text()
    assert str(report) in shown and "Traceback" not in shown
    assert not any(private in text + shown for private in (SECRET, "a local variable"))
    assert report.stat().st_mode & 0o077 == 0
    return text


@pytest.mark.parametrize("error", ["KeyError(os.environ['API_KEY'])", "MemoryError", "OSError(20, 'odd')"])
def test_a_command_gives_one_line_that_names_the_report(root, folder, error):
    command = [*faulty("hygiene_tui.engine.inventory.Inventory.relist", error), "purge", root, "--yes"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "in fault" in the_report(folder, done.stderr)
    assert (root / "control/node_modules").exists()


def test_a_thread_that_dies_in_a_command_gives_one_line(root, folder):
    command = [*faulty("hygiene_tui.store.journal.Journal.reserve", replacement="in_thread"), "alert", root]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "ValueError: boom $API_KEY" in the_report(folder, done.stderr)


def test_the_line_is_given_even_where_no_report_can_be_saved(folder):
    write(folder, "a file in the way")
    done = subprocess.run(
        [*faulty("hygiene_tui.cli.commands.log.show_log"), "log"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "ValueError: boom $API_KEY; no crash report could be saved" in done.stderr


@pytest.mark.parametrize(
    "target",
    [
        "hygiene_tui.tui.screens.dashboard.Dashboard.show",
        "hygiene_tui.tui.screens.dashboard.Dashboard.compose",
        "hygiene_tui.tui.app.Hygiene.on_load",
        "textual.drivers.linux_driver.LinuxDriver.run_input_thread",
    ],
)
def test_a_crash_of_the_screen_gives_the_terminal_back_and_one_line(root, folder, target):
    with Terminal(*faulty(target), root) as terminal:
        assert terminal.wait() == 1
        while terminal.read(0.1):
            pass
    shown = terminal.output.decode()
    assert shown.count("\x1b[?1049h") <= shown.count("\x1b[?1049l")
    plain = re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]", "", shown.rpartition("\x1b[?1049l")[2])
    assert len(plain.strip().splitlines()) == 1, plain
    assert "boom" in the_report(folder, shown)


@pytest.mark.parametrize(
    ("target", "replacement", "key"),
    [
        ("hygiene_tui.engine.inventory.Inventory.relist", "fault", "5"),
        ("hygiene_tui.engine.monitor.monitor.Monitor._show_last_known", "fault", "5"),
        ("hygiene_tui.engine.monitor.monitor.Monitor._beat", "fault", "5"),
        ("hygiene_tui.store.journal.Journal.entries", "fault", "l"),
        ("hygiene_tui.engine.monitor.scanner.Scanner._watch", "in_thread", ""),
    ],
)
def test_a_fault_in_the_background_is_shown_and_the_dashboard_lives(root, folder, target, replacement, key):
    with Terminal(*faulty(target, replacement=replacement), root, size=(200, 48)) as terminal:
        terminal.until("free")
        terminal.type(key)
        terminal.until("unexpected")
        terminal.type("\x11")  # Ctrl+Q, since q would only close the history
        assert terminal.wait() == 0
        while terminal.read(0.1):
            pass
    assert "ValueError: boom $API_KEY" in the_report(folder, terminal.output.decode())


def test_a_fault_stays_shown_when_the_next_scan_step_has_nothing_to_do(root, monkeypatch):
    steps, snapshots = [], []
    monkeypatch.setattr(
        Monitor, "_scan", lambda self: steps.append(self._wake.clear()) or 1 / (len(steps) - 1)
    )
    monitor = Monitor(open_context(root), snapshots.append)
    monitor.start()
    monitor.rescan()
    try:
        eventually(lambda: len(steps) > 2)
        seen = len(snapshots)
        eventually(lambda: len(snapshots) > seen)
    finally:
        monitor.stop()
    assert sum("ZeroDivisionError" in warning for warning in snapshots[-1].warnings) == 1


def test_a_report_outlives_the_home_of_the_demo(folder):
    with Terminal(
        *faulty("hygiene_tui.engine.monitor.monitor.Monitor._beat", "ValueError('boom')"),
        "demo",
        size=(200, 48),
    ) as terminal:
        terminal.until("warning")
        terminal.type("q")
        assert terminal.wait() == 0
        while terminal.read(0.1):
            pass
    assert "boom" in the_report(folder, terminal.output.decode())


def test_reports_are_bounded_in_number_and_size(folder):
    def recurse(depth):
        try:
            recurse(depth + 1) if depth < 200 else 1 / 0
        except Exception as error:
            raise ValueError("\udcff€" * 100_000) from error

    for number in range(25):
        with pytest.raises(ValueError) as raised:
            recurse(100 + number)
        line = faults.explain(type(f"Fault{number}", (Exception,), {})(raised.value))
    line = faults.explain(raised.value)
    sizes = [report.stat().st_size for report in folder.iterdir()]
    assert (len(sizes), max(sizes) <= crashes.MOST_BYTES) == (crashes.MOST_REPORTS, True)
    assert len(line) < 500 and Path(line.rpartition(" is ")[2]).exists()


def test_a_jobs_arguments_and_a_login_in_an_address_are_hidden(folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hygiene", "run", "curl", "--user=op:hunter22"])
    line = faults.explain(ValueError(f"{sys.argv[2:]} https://op:swordfish@example.invalid/x"))
    assert not re.search("hunter22|swordfish", line + the_report(folder, line))


def test_a_full_disk_or_a_hung_mount_leaves_no_report(folder):
    lines = [faults.explain(OSError(28, "No space", "/a")), faults.explain(TimeoutError("no answer"))]
    assert (lines, folder.exists()) == (["No space: /a", "no answer"], False)
