"""What a run records about itself, where, and how past runs are listed."""

import json
import os
from contextlib import closing

import pytest

from helpers import MB, ROOMY, as_json, configure, mount, open_context, repository, small_disk, write
from hygiene_tui import api
from hygiene_tui.actions.spawn import JobProcesses
from hygiene_tui.cli import run as run_in_process
from hygiene_tui.harness.runs.fallback_home import adopt_ended_runs
from hygiene_tui.system.processes import process_table
from jobs import purge_later, receipt_in, run


def test_runs_are_listed_from_every_root_with_their_name_and_tree(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(repository(tmp_path / "shop"))
    run("exit 3", "--name", "../night ly", "--root", tmp_path / "elsewhere")
    write(tmp_path / "shop/app.js", "changed")
    write(tmp_path / "elsewhere/250101-0000-aaaaaa/receipt.json", "[damaged")
    with api.job("second"):
        pass
    with api.job():
        assert run_in_process(["runs", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["runs"]
    assert [(row["name"], row["state"], row["status"], row["dirty"]) for row in found] == [
        (None, "running", None, None),
        ("second", "finished", 0, True),
        ("../night ly", "finished", 3, False),
    ]
    assert found[2]["folder"] == f"{tmp_path}/elsewhere/{found[2]['id'][:18]}-night-ly"
    run_in_process(["runs", "--root", str(tmp_path / "elsewhere")])
    _, row = capsys.readouterr().out.splitlines()
    assert "status 3" in row and "../night ly" in row


@pytest.mark.mounts
def test_a_run_works_with_a_read_only_home_and_its_kept_scratch_still_expires(home, tmp_path):
    mount("--bind", home, home)
    mount("-o", "remount,bind,ro", home)
    done = run('echo a > "$TMPDIR/a"; echo b > "$HYGIENE_EVIDENCE/b"')
    runs = tmp_path / f"tmp/hygiene-{os.geteuid()}/runs"
    assert (done.returncode, receipt_in(runs)["residue"], list(runs.glob("*/scratch"))) == (0, [], [])
    run('echo a > "$TMPDIR/a"; exit 1', "--keep-on-failure")
    mount("-o", "remount,bind,rw", home)
    assert [row["state"] for row in as_json("runs")["runs"]] == ["kept", "finished"]
    run("true")
    purge_later()
    assert (list(runs.glob("*/scratch")), len(list(runs.glob("*/evidence/b")))) == ([], 1)


def test_a_sandboxs_record_of_another_folder_is_not_adopted(tmp_path):
    run("exit 1", "--keep-on-failure")
    (spare := tmp_path / f"tmp/hygiene-{os.geteuid()}").mkdir(0o700)
    os.rename(f"{os.environ['XDG_STATE_HOME']}/hygiene", spare / "state")
    with closing(open_context()) as context:
        adopt_ended_runs(context)
        assert context.runs() == ()


@pytest.mark.mounts
def test_a_run_says_when_the_disk_lost_more_than_its_folder_explains(tmp_path):
    disk = small_disk(tmp_path / "disk")
    configure(ROOMY)
    fill = f"head -c {20 * MB} /dev/zero > "
    assert "explains" not in run(fill + '"$HYGIENE_EVIDENCE/a"', "--root", disk / "inside").stderr
    assert "lost 20 MB more than the task folder" in run(f"{fill}{disk}/b", "--root", disk / "outside").stderr
    assert receipt_in(disk / "outside")["unexplained_bytes"] == pytest.approx(20 * MB, rel=0.01)


def test_a_glance_reads_only_new_processes_and_a_full_look_reads_all(spawn, tmp_path):
    marked = os.environ | process_table.run_marker("mine")
    old = spawn("sh", "-c", "echo; read line", env=marked)
    job = JobProcesses("mine")
    new = spawn("sh", "-c", "echo; read line", env=marked)
    assert [process.pid for process in job.current()] == [new.pid]
    assert {process.pid for process in job.stop(str(tmp_path), "run", "").done} == {old.pid, new.pid}
