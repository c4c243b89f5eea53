"""Jobs that reserve room, queue for it, and are bounded."""

import os
import subprocess
import sys

import pytest

from helpers import HYGIENE, MB, ROOMY, as_json, configure, eventually, hygiene, small_disk, thresholds
from hygiene_tui import api
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.system.processes import resources
from jobs import WRAPPER, finish, receipt_in, run


@pytest.fixture
def disk(tmp_path):
    configure(thresholds("10MB", "5MB"))
    return lambda: small_disk(tmp_path / "disk", "100m")


def holding(spawn, disk, need, script="", *more, **options):
    script = f"{script}\necho up; read x"
    return spawn(*HYGIENE, "run", "--root", disk, "--need", need, *more, "--", "sh", "-c", script, **options)


def fits(disk, need):
    return hygiene("preflight", disk, "--need", need).returncode == 0


@pytest.mark.mounts
def test_a_reservation_counts_less_what_it_has_used_and_lapses_with_a_kill(disk, spawn):
    job = holding(
        spawn, disk := disk(), "60MB", 'head -c 40000000 /dev/zero > "$HYGIENE_SCRATCH/a"', "--name", "big"
    )
    eventually(lambda: fits(disk, "35MB"))
    assert (
        "reserved for 1 job: big"
        in as_json("preflight", disk, "--need", "45MB", status=1)["checks"][0]["reason"]
    )
    job.kill()
    job.wait()
    assert fits(disk, "55MB")


@pytest.mark.mounts
def test_ten_jobs_all_finish_on_a_disk_with_room_for_three(disk, spawn):
    write = 'head -c 29000000 /dev/zero > "$HYGIENE_SCRATCH/a" && sleep 0.5'
    command = (*HYGIENE, "run", "--root", disk(), "--need", "30MB", "--wait", "5min", "--", "sh", "-c", write)
    jobs = [spawn(*command, ready=False, stderr=subprocess.PIPE) for _ in range(10)]
    assert [job.wait() for job in jobs] == [0] * 10
    assert any("waiting, for 5 min at most" in job.stderr.read() for job in jobs)


@pytest.mark.mounts
def test_jobs_inside_one_run_queue_behind_each_other(disk):
    write = """'head -c 39000000 /dev/zero > "$HYGIENE_SCRATCH/a" && sleep 0.5'"""
    inner = f"{WRAPPER} run -q --root {(disk := disk())} --need 40MB --wait 5min -- sh -c {write} && echo ok"
    done = run(f"for n in 1 2 3 4 5 6; do ({inner}) & done; wait", "--root", disk, "--need", "90MB")
    assert done.stdout == "ok\n" * 6


@pytest.mark.mounts
def test_the_queue_keeps_its_order_and_a_job_inside_a_run_passes_it(disk, spawn):
    disk = disk()
    first = holding(
        spawn, disk, "60MB", f"echo; read x; {WRAPPER} run -q --root {disk} --need 50MB -- true || exit"
    )
    big = holding(
        spawn, disk, "90MB", "", "--wait", "5min", "--name", "big", ready=False, stderr=subprocess.PIPE
    )
    assert "waiting" in big.stderr.readline()
    small = holding(spawn, disk, "20MB", "", "--wait", "5min", ready=False, stderr=subprocess.PIPE)
    assert "big (queued)" in small.stderr.readline()
    first.stdin.write("\n")
    finish(first)
    assert big.stdout.readline() == "up\n"
    small.terminate()
    assert (small.wait(), small.stdout.read()) == (143, "")
    finish(big)


@pytest.mark.mounts
def test_a_wait_ends_in_time_and_at_once_if_it_could_never_fit(disk):
    with api.job(root=(disk := disk()), need="80MB"):
        with pytest.raises(HygieneError, match="after waiting 1 s"), api.job(root=disk, need="80MB", wait=1):
            pytest.fail("it started")
        assert run("true", "--root", disk, "--need", "1GB", "--wait", "1h").returncode == 1
    assert fits(disk, "80MB")


def test_memory_is_reserved_too():
    configure(ROOMY)
    most = int(resources.available_memory() * 0.7)
    with api.job("first", memory=most):
        assert "reserved for 1 job: first" in run("true", "--memory", f"{most}B").stderr
    assert hygiene("run", "--wait", "1s", "--", "true").returncode == 2


@pytest.mark.parametrize(
    ("bound", "script", "said"),
    [
        (
            "--max-memory=80MB",
            f"{sys.executable} -c 'import time; x = b\"x\" * 10**8; time.sleep(300)'",
            "its memory",
        ),
        (
            "--max-processes=4",
            "for n in 1 2 3 4 5; do sleep 300 & done; wait",
            "processes, past its limit of 4",
        ),
    ],
)
def test_a_bound_stops_the_job_and_the_receipt_has_both_peaks(home, bound, script, said):
    configure(ROOMY)
    done, receipt = run(script, bound), receipt_in(home / ".local/share/hygiene/runs")
    assert (done.returncode, said in done.stderr, receipt["stopped_by"]) == (
        125,
        True,
        bound[2:].split("=")[0],
    )
    assert receipt["peak_memory_bytes"] > 80 * MB or (
        receipt["peak_processes"] > 4 and receipt["peak_memory_bytes"]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which pages are shared")
@pytest.mark.parametrize("bound", [[], ["--max-memory=150MB"]])
@pytest.mark.parametrize(
    "sharing",
    [
        "os.fork(); os.fork(); time.sleep(1.5)",
        # The child stays between vfork and exec until the FIFO has a writer.
        "os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', 0, 0)])",
    ],
    ids=["workers", "starting child"],
)
def test_the_bound_and_the_peak_count_shared_pages_once(home, sharing, bound):
    configure(ROOMY)
    os.mkfifo("fifo")
    writer = "until [ -e ready ]; do sleep 0.1; done; sleep 1.5; : 1<>fifo"
    code = f"import os, subprocess, time; subprocess.Popen({writer!r}, shell=True); x = b'x' * 10**8"
    code += f"; open('ready', 'w'); {sharing}"
    assert hygiene("run", *bound, "--", sys.executable, "-c", code).returncode == 0
    assert 100 * MB < receipt_in(home / ".local/share/hygiene/runs")["peak_memory_bytes"] < 150 * MB


def test_what_each_worker_takes_for_itself_counts():
    configure(ROOMY)
    code = "import os, time; os.fork(); os.fork(); x = b'x' * 5 * 10**7; time.sleep(30)"
    assert hygiene("run", "--max-memory", "190MB", "--", sys.executable, "-c", code).returncode == 125


def test_a_mapped_file_is_not_its_memory(home):
    configure(ROOMY)
    (home / "big").write_bytes(b"x" * 150 * MB)
    code = "import mmap, sys, time; f = open(sys.argv[1]); m = mmap.mmap(f.fileno(), 0, prot=1)"
    command = (sys.executable, "-c", code + "; m.find(b'y'); time.sleep(1)", home / "big")
    assert hygiene("run", "--max-memory", "100MB", "--", *command).returncode == 0
