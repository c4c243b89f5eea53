"""What a scheduled job sees and records. Each is started here as its scheduler would start it."""

import hashlib
import json
import os
import plistlib
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from driver import dashboard
from helpers import (
    CRITICAL,
    DAY,
    HYGIENE,
    LOW,
    MB,
    ROOMY,
    age,
    as_json,
    configure,
    fill,
    hygiene,
    layout,
    open_context,
    program,
    refused,
    small_disk,
    write,
)
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features import desktop
from hygiene_tui.features.alert import alert
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.upcoming import read_upcoming
from hygiene_tui.store.launcher import LOG_BYTES
from hygiene_tui.system import host

ENGINE = "from hygiene_tui.system.container_engine import engine_address as it; print(it())"


@pytest.fixture(autouse=True)
def crontab(home, tmp_path):
    table = write(tmp_path / "crontab", "")
    program(tmp_path, "crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    configure(ROOMY)
    return table


@pytest.fixture
def records(home):
    return home / ".local/state/hygiene/schedule"


def install(*options):
    done = hygiene("schedule", "install", "--yes", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def bare(*command, **env):
    env = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"} | env
    return subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")


def fire(crontab, job):
    (line,) = (row for row in crontab.read_text().splitlines() if row.endswith(f" {job}"))
    return bare("sh", "-c", line.split(maxsplit=5)[5])


def launch(records, *command, **env):
    return bare("sh", records / "launch.sh", "purge", *command, **env)


def states(later=0):
    with closing(open_context()) as context:
        return {job.name: job.state for job in read_upcoming(context.scope, time.time() + later).jobs}


def audited():
    found = {check["name"]: check for check in as_json("audit", status=1)["checks"]}
    return [found[f"{job}-scheduled"]["result"] for job in ("purge", "alert")]


def use_context(folder, name, address):
    meta = folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
    write(meta, json.dumps({"Endpoints": {"docker": {"Host": address}}}))
    write(folder / "config.json", json.dumps({"currentContext": name}))


@pytest.mark.parametrize("chosen_by", ["nothing", "use", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_HOST"])
def test_the_job_stays_with_the_engine_of_the_preview(chosen_by, records, home, tmp_path, monkeypatch):
    folder, first = home / ("moved" if chosen_by == "DOCKER_CONFIG" else ".docker"), f"unix://{tmp_path}/1"
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    if chosen_by != "nothing":
        use_context(folder, "first", first)
    if value := {"DOCKER_CONTEXT": "first", "DOCKER_CONFIG": str(folder), "DOCKER_HOST": first}.get(
        chosen_by
    ):
        monkeypatch.setenv(chosen_by, value)
    previewed = bare(sys.executable, "-c", ENGINE, **os.environ).stdout
    scheduling.install(scheduling.propose(read_scope(), "cron"))  # a scan might ask the default socket
    use_context(folder, "second", f"unix://{tmp_path}/2")
    stray = {"DOCKER_HOST": f"unix://{tmp_path}/3", "DOCKER_CONTEXT": "second"}
    assert launch(records, sys.executable, "-c", ENGINE, **stray).stdout == previewed != ""


def test_an_engine_that_the_preview_left_alone_gives_the_job_none(records, home, tmp_path, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    use_context(home / ".docker", "server", "ssh://server.invalid")
    install()
    use_context(home / ".docker", "local", f"unix://{tmp_path}/1")
    assert "is not found" in launch(records, sys.executable, "-c", ENGINE).stdout
    use_context(home / ".docker", "server", "ssh://server.invalid")
    configure("[containers]\nenabled = true")
    refused(hygiene("schedule", "install", "--yes"), "not a local socket")


def test_the_job_has_our_variables_and_not_the_schedulers(records, home, tmp_path, monkeypatch):
    ours = {
        "DOCKER_HOST": f"unix://{tmp_path}/1",
        "DOCKER_TLS_VERIFY": "1",
        "UV_CACHE_DIR": "/a 'b'\n$c" * 200,
    }
    for name, value in (ours | {"DOCKER_CERT_PATH": "certs"}).items():
        monkeypatch.setenv(name, value)
    install()
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    seen = json.loads(launch(records, sys.executable, "-c", code, CODEX_HOME="/stray", TOKEN="kept").stdout)
    assert seen.items() >= (ours | {"DOCKER_CERT_PATH": f"{home}/certs", "TOKEN": "kept"}).items()
    assert "CODEX_HOME" not in seen


def test_a_root_under_pwd_does_not_move_with_the_jobs_folder(records, root, monkeypatch):
    monkeypatch.setenv("PWD", str(root))
    configure('[[roots]]\npath = "$PWD/control"\nkind = "tasks"\n')
    install()
    code = "import os; print(os.environ['PWD'], os.getcwd())"  # no purge: a fault would aim it at /
    assert launch(records, sys.executable, "-c", code).stdout == f"{root} /\n"


@pytest.mark.parametrize("pnpm", ["#!/usr/bin/env node\n", '#!/bin/sh\nexec node  "$0" "$@"\n'])
def test_the_job_finds_each_tool_and_its_interpreter(pnpm, records, tmp_path, monkeypatch):
    write(program(tmp_path / "pnpm", "pnpm", ""), pnpm)
    program(tmp_path / "pnpm", "uv", "echo shadowed")
    program(tmp_path / "uv", "uv", "echo our uv")
    program(tmp_path / "node", "node", "echo our node")
    (login := tmp_path / "run/fnm").symlink_to(tmp_path / "node/bin")
    folders = [tmp_path / "project/bin", tmp_path / "uv/bin", tmp_path / "pnpm/bin", login]
    monkeypatch.setenv("PATH", ":".join(map(str, folders)), prepend=":")
    install()
    login.unlink()
    assert launch(records, "sh", "-c", "uv; pnpm").stdout == "our uv\nour node\n"
    assert "project" not in launch(records, "sh", "-c", "echo $PATH").stdout.replace(str(tmp_path), "")


def test_the_job_sees_the_pythons_of_a_path_that_it_does_not_get(records, root, tmp_path, monkeypatch):
    needed = layout(root / "needed", ["node_modules/a.js"]) / "node_modules"
    write(tmp_path / "opt/lib/python3.12/site-packages/x.pth", str(needed))
    monkeypatch.setenv("PATH", str(program(tmp_path / "opt", "python3", "").parent), prepend=":")
    configure(tasks=root)
    install()
    assert f"{tmp_path}/opt" not in launch(records, "sh", "-c", "echo $PATH").stdout
    launch(records, *HYGIENE, "purge", "--yes")
    assert needed.exists() and not (root / "control/node_modules").exists()


def test_a_purge_whose_tool_is_broken_keeps_the_cache_and_says_so(crontab, home, tmp_path):
    cache = layout(home / ".cache/ccache", {"CACHEDIR.TAG": "x", f"a/b/{'c' * 31}R": MB, "a/stats": "0"})
    tool = program(tmp_path, "ccache", "")
    configure('[caches]\nmax_age = "7d"')
    install()
    write(tool, "#!/moved/interpreter\n")
    assert fire(crontab, "purge").returncode == 1 and (cache / "a").exists()
    assert f"1 item could not be deleted, such as {cache}: " in hygiene("schedule").stdout


def test_a_purge_whose_engine_is_away_does_the_rest_and_has_failed(crontab, root):
    configure(f"{ROOMY}[containers]\nenabled = true\n", tasks=root)
    install()
    assert fire(crontab, "purge").returncode == 1 and not (root / "control/node_modules").exists()
    assert f"ago: the container engine at {os.environ['DOCKER_HOST']} cannot" in hygiene("schedule").stdout


def test_the_scheduled_purge_waits_for_the_guard(root, records):
    configure(ROOMY, tasks=root)
    with purge_lock(str(records.parent), []):
        assert "another purge is running" in hygiene("purge", "--yes").stderr
        job = subprocess.Popen([*HYGIENE, "purge", "--yes", "--scheduled"], stdout=subprocess.PIPE, text=True)
        assert any(line.startswith("To delete") for line in job.stdout)
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(1)
    job.communicate()
    assert (job.returncode, (root / "control/node_modules").exists()) == (0, False)


def test_the_scratch_that_a_jobs_tool_runs_from_is_kept(root, monkeypatch):
    tool = program(root / "task/node_modules", "uv", "")
    age(root / "task")
    with monkeypatch.context() as shell:
        shell.setenv("PATH", str(tool.parent), prepend=":")
        install()
    hygiene("purge", root, "--yes")
    assert (tool.exists(), (root / "control/node_modules").exists()) == (True, False)


def test_a_line_that_cron_would_cut_is_refused(crontab, tmp_path):
    config = configure(file=tmp_path.joinpath(*["x" * 200] * 4, "config.toml"))
    refused(hygiene("schedule", "install", "--yes", "--config", config), "too long for cron")
    assert crontab.read_text() == ""


def test_only_a_firing_counts(crontab):
    hygiene("purge", "--yes")
    hygiene("alert")
    assert audited() == ["fail", "fail"]
    write(crontab, "0 3 * * * /opt/bin/hygiene purge --yes\n# 0 * * * * hygiene alert\n")
    assert audited() == ["unknown", "fail"]
    install()
    hygiene("purge", "--yes", "--scheduled")
    assert audited() == ["unknown", "unknown"]
    assert states(later=DAY) == {"purge": "waiting", "alert": "overdue"}
    fire(crontab, "purge")
    assert "Already installed" in install()
    assert (audited(), states(later=9 * DAY)["purge"]) == (["pass", "unknown"], "overdue")


@pytest.mark.parametrize(
    ("python", "why"),
    [("/moved/python", "not found|No such file"), (f"{sys.executable} -S", "No module named")],
)
def test_a_job_that_cannot_start_has_failed(python, why, crontab, records):
    install()
    write(crontab, crontab.read_text().replace(sys.executable, python))
    assert fire(crontab, "alert").returncode
    shown = hygiene("schedule").stdout
    assert any(phrase in shown for phrase in why.split("|")) and f"read {records}/alert.log" in shown
    assert audited() == ["unknown", "fail"]
    assert 'hygiene_schedule_failed{name="alert"} 1' in hygiene("status", "--prometheus").stdout
    install()
    assert states()["alert"] == "waiting"
    shutil.rmtree(records)
    assert states() == {"alert": "failed", "purge": "failed"}


async def test_a_broken_configuration_shows_until_the_job_succeeds(crontab, records):
    install()
    configure("broken = ")
    fire(crontab, "purge")
    assert f"read {records}/purge.log" in hygiene("schedule").stdout
    configure(ROOMY)
    assert "The scheduled purge failed" in hygiene("status").stdout
    async with dashboard(size=(80, 24)) as screen:
        await screen.until("scheduled purge failed (5)")
        await screen.press("5")
        await screen.until("The scheduled purge failed")
        fire(crontab, "purge")
        await screen.press("r")
        await screen.until(lambda: "purge failed" not in screen.text() and "scanning" not in screen.text())
    assert "config.toml" in (records / "purge.log").read_text()


def test_a_low_disk_is_no_failure_and_an_undelivered_alert_is(crontab, records):
    configure(LOW)
    install()
    assert fire(crontab, "alert").stdout.startswith("LOW")
    assert fire(crontab, "alert").stdout == "" and "LOW" in (records / "alert.log").read_text()
    assert states()["alert"] == "ok"
    configure(f'[alert]\ncommand = ["false"]\n{LOW}')
    fire(crontab, "alert")
    document = as_json("status")
    job = document["schedule"]["jobs"][0]
    assert (job["state"], job["log"]) == ("failed", f"{records}/alert.log")
    assert "did not reach command" in job["detail"] and document["host"] == os.uname().nodename


def test_the_output_is_bounded_and_a_run_that_was_cut_short_shows(records):
    install()
    for _ in range(2):
        assert (
            launch(records, "sh", "-c", "seq 100000; printf '\\033[2J\\377'; exit 3", LC_ALL="C").returncode
            == 3
        )
    assert (records / "purge.log").stat().st_size == LOG_BYTES
    assert "\x1b" not in hygiene("schedule").stdout
    assert launch(records, "true").returncode == 0
    os.utime(records / "purge.started", (time.time() + 60,) * 2)
    assert [states(later)["purge"] for later in (120, DAY)] == ["ok", "failed"]


@pytest.mark.mounts
def test_a_full_disk_does_not_stop_the_job(crontab, tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "8m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    scratch = layout(disk / "root/task", {"node_modules/big": 2 * MB}) / "node_modules"
    configure(ROOMY, tasks=disk / "root")
    install()
    fill(disk)
    assert fire(crontab, "alert").returncode == 0 and states()["alert"] == "waiting"
    assert fire(crontab, "purge").returncode == 0
    assert (scratch.exists(), states()["purge"]) == (False, "ok")


def test_launchd_keeps_the_output_too(home, tmp_path, records):
    program(tmp_path, "launchctl", "exit 0")
    install("--backend", "launchd")
    configure(CRITICAL)
    bare(
        *plistlib.loads((home / "Library/LaunchAgents/hygiene-alert.plist").read_bytes())["ProgramArguments"]
    )
    assert "CRITICAL" in (records / "alert.log").read_text() and states()["alert"] == "ok"


def test_entries_without_the_launcher_are_not_called_failing_and_install_replaces_them(crontab, root, home):
    configure(ROOMY, tasks=root)
    start = f"/usr/bin/env HOME={home} TMPDIR={os.environ['TMPDIR']} {sys.executable} -P -m hygiene_tui"
    write(
        crontab,
        f"*/30 * * * * {start} alert # hygiene-schedule alert\n"
        f"10 12 * * 1 {start} purge --yes # hygiene-schedule purge\n",
    )
    assert fire(crontab, "purge").returncode == 0 and not (root / "control/node_modules").exists()
    assert (audited(), set(states(later=99 * DAY).values())) == (["unknown"] * 2, {"waiting"})
    assert "`hygiene schedule install` updates it" in (shown := hygiene("schedule").stdout)
    assert "The next purge runs on Monday" in shown
    install()
    assert (crontab.read_text().count("\n"), set(states().values())) == (2, {"waiting"})


def test_the_metrics_job_is_checked_first_and_outlasts_an_update(crontab, home):
    for file, why in ((write(home / "notes"), "no metrics of ours"), (home / "no/m.prom", "cannot write")):
        refused(hygiene("schedule", "install", "--yes", "--metrics", file), why)
    assert crontab.read_text() == ""
    install("--metrics", "my m.prom")
    (home / "my m.prom").unlink()
    assert "Already installed" in install()
    assert fire(crontab, "metrics").returncode == 0 and (home / "my m.prom").exists()


def test_project_and_agent_labels_are_bounded(home, tmp_path):
    for number in range(25):
        layout(tmp_path / f"roots/p{number}/task", {"report.md": 8192 * (number + 1)})
    layout(home / ".claude/debug", {"a.txt": MB})
    configure(
        "".join(f'[[roots]]\npath = "{folder}"\nkind = "tasks"\n' for folder in tmp_path.glob("roots/*"))
    )
    lines = hygiene("status", "--prometheus").stdout.splitlines()
    series = {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}
    projects = {name: size for name, size in series.items() if name.startswith("hygiene_project_bytes")}
    assert len(projects) == 21 and 'hygiene_project_bytes{project="p24"}' in projects
    assert sum(projects.values()) == sum(project["size_bytes"] for project in as_json("status")["projects"])
    assert series['hygiene_agent_bytes{agent="claude"}'] >= MB


def test_macos_opens_a_window_until_a_person_has_closed_it(tmp_path, monkeypatch):
    calls, answer = write(tmp_path / "calls", ""), tmp_path / "gave-up"
    program(tmp_path, "osascript", f'echo "$4" >> {calls}; cat {answer}')

    def windows(level, hours, gave_up, scheduled=True):
        configure(level)
        write(calls, "")
        write(answer, gave_up)
        with closing(open_context(clock=lambda: 2e9 + hours * 3600)) as context:
            alert(context, lambda snapshot: "message", len, scheduled=scheduled)
        assert "display notification" in calls.read_text()
        return calls.read_text().count("display alert")

    monkeypatch.setattr(desktop, "host", type("Mac", (), vars(host) | {"MACOS": True}))
    assert [windows(LOW, 0, "true"), windows(CRITICAL, 1, "true", scheduled=False)] == [0, 0]
    story = [(2, "true"), (3, "false"), (4, "true"), (9, "true")]
    assert [windows(CRITICAL, hours, gave_up) for hours, gave_up in story] == [1, 1, 0, 1]
    with closing(open_context()) as context:
        assert "Script Editor" in desktop.try_out(context.scope)[0]
