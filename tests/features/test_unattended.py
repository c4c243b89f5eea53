"""alert, schedule, init, audit and the metrics."""

import os
import plistlib
import re
import shlex
import socket
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helpers import (
    CRITICAL,
    HYGIENE,
    LOW,
    MIB,
    ROOMY,
    as_json,
    configure,
    du,
    eventually,
    expired_task,
    hygiene,
    layout,
    needs,
    open_context,
    program,
    python,
    refused,
    write,
)
from hygiene_tui.features.alert import alert
from hygiene_tui.features.audit import no_fresh_starts
from hygiene_tui.store.sizes import SizeStore
from terminal import Terminal

DOCS = Path(__file__).parents[2] / "docs"
HOUR = 3600


def alerts_at(hours, level, extra=""):
    configure(extra + level)
    said = []
    with closing(open_context(clock=lambda: 2e9 + hours * HOUR)) as context:
        alert(context, lambda snapshot: "message", said.append)
    return bool(said)


def test_when_an_alert_is_due():
    story = [
        (0, ROOMY, False),
        (1, LOW, True),
        (1.5, LOW, False),
        (6.5, LOW, False),
        (7, LOW, True),
        (7.5, CRITICAL, True),
    ]
    story += [(8, CRITICAL, True), (8.5, LOW, False), (9, ROOMY, False), (9.5, LOW, True)]
    assert [(hours, alerts_at(hours, level)) for hours, level, _ in story] == [
        (hours, due) for hours, _, due in story
    ]


def test_all_well_is_silent_and_feeds_the_history(home):
    configure(ROOMY)
    done = hygiene("alert")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(SizeStore(str(home / ".local/state/hygiene")).free_space()) == 1


def test_the_message_reaches_every_channel_as_text_in_a_bare_environment(root, tmp_path, home):
    write(root / "$(touch pwned) <b>/big", MIB)
    write(tmp_path / "run/bus")
    program(tmp_path, "notify-send", f'printf "%s\\n" "$@" > {tmp_path}/desktop')
    command = program(tmp_path, "pager", f"cat > {tmp_path}/paged")
    configure(f'[alert]\ncommand = ["{command}"]\n{LOW}', tasks=root)
    bare = {"HOME": str(home), "PATH": f"{tmp_path}/bin:/usr/bin:/bin"} | {
        name: os.environ[name] for name in ("TMPDIR", "XDG_RUNTIME_DIR")
    }
    done = hygiene("alert", env=bare)
    assert (done.returncode, done.stdout) == (1, (tmp_path / "paged").read_text())
    assert all(
        phrase in done.stdout
        for phrase in ("LOW on", " free of ", "Trend:", "Scratch: 1", "$(touch pwned) <b>")
    )
    assert "&lt;b&gt;" in (tmp_path / "desktop").read_text()
    assert not (home / "pwned").exists()


def test_a_failed_delivery_is_reported_and_tried_again(tmp_path):
    command = program(tmp_path, "pager", "echo no route >&2; exit 3")
    configure(f'[alert]\ncommand = ["{command}"]\n{LOW}')
    assert "exited 3: no route" in hygiene("alert").stderr
    program(tmp_path, "pager", f"cat >> {tmp_path}/paged")
    assert [hygiene("alert").stdout for _ in range(2)] == ["", ""]
    assert (tmp_path / "paged").read_text().count("LOW on") == 1


@pytest.fixture
def awkward(tmp_path):
    return configure(ROOMY, file=tmp_path / "my 100% $HOME's/config.toml")


@pytest.fixture
def crontab(tmp_path):
    file = tmp_path / "crontab"
    listing = f"cat {file} 2>/dev/null || {{ echo no crontab for you >&2; exit 1; }}"
    program(tmp_path, "crontab", f'[ "$1" = - ] && exec cat > {file}\n{listing}')
    return file


def test_cron_is_idempotent_and_leaves_other_entries(crontab, awkward, home):
    others = "MAILTO=op\n# hygiene-schedule is great\n0 3 * * * backup\n"
    write(crontab, others)
    assert hygiene("schedule", "install", "--config", awkward).returncode == 1
    assert crontab.read_text() == others
    for _ in range(2):
        assert hygiene("schedule", "install", "--yes", "--config", awkward).returncode == 0
    lines = crontab.read_text().removeprefix(others).splitlines()
    assert [line.split()[:5] for line in lines] == [["*/30", "*", "*", "*", "*"], ["10", "12", "*", "*", "1"]]
    for line in lines:
        assert "%" not in line.replace("\\%", "")
        subprocess.run(
            ["sh", "-c", line.split(maxsplit=5)[5].replace("\\%", "%")], env={"HOME": str(home)}, check=True
        )
    assert {check["name"]: check["result"] for check in as_json("audit", status=1)["checks"]}.items() >= {
        "purge-scheduled": "pass",
        "alert-scheduled": "pass",
    }.items()
    configure("broken = ")
    assert hygiene("schedule", "remove", "--yes").returncode == 0
    assert crontab.read_text() == others
    assert "Nothing is scheduled" in hygiene("schedule", "remove").stdout


def test_an_unreadable_crontab_is_never_replaced(tmp_path):
    program(tmp_path, "crontab", f'[ "$1" = - ] && touch {tmp_path}/wiped; echo denied >&2; exit 1')
    assert hygiene("schedule", "install", "--yes").returncode == 1
    assert not (tmp_path / "wiped").exists()


def test_schedule_asks_and_shows_the_files_on_request(crontab):
    with Terminal(*HYGIENE, "schedule", "install") as terminal:
        said = terminal.until("[y/N]")
        assert "weekly purge" in said and "/bin/sh" not in said
        terminal.type("?\n")
        assert "purge --yes" in terminal.until("[y/N]")
        terminal.type("\n")
        assert terminal.wait() == 1
    assert not crontab.exists()


def test_systemd_accepts_the_units(tmp_path, home, awkward):
    needs("systemd-analyze")
    program(tmp_path, "systemctl", f'echo "$*" >> {tmp_path}/calls')
    other = write(home / ".config/systemd/user/other.timer")
    assert hygiene("schedule", "install", "--yes", "--config", awkward).returncode == 0
    assert "--user enable --now hygiene-alert.timer hygiene-purge.timer" in (tmp_path / "calls").read_text()
    units = sorted(other.parent.glob("hygiene-*"))
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), verified.returncode, "hygiene" in verified.stderr) == (4, 0, False), verified.stderr
    start = units[2].read_text().partition("ExecStart=")[2]
    assert shlex.split(start.replace("%%", "%").replace("$$", "$"))[-5:] == [
        "purge",
        "--yes",
        "--scheduled",
        "--config",
        str(awkward),
    ]
    hygiene("schedule", "remove", "--yes")
    assert list(other.parent.iterdir()) == [other]


def test_launchd_gets_valid_plists(tmp_path, home, awkward):
    program(tmp_path, "launchctl", "exit 0")
    assert (
        hygiene("schedule", "install", "--yes", "--backend", "launchd", "--config", awkward).returncode == 0
    )
    agent = plistlib.loads((home / "Library/LaunchAgents/hygiene-alert.plist").read_bytes())
    assert (agent["StartCalendarInterval"], agent["ProgramArguments"][-4:]) == (
        [{"Minute": 0}, {"Minute": 30}],
        ["alert", "--scheduled", "--config", str(awkward)],
    )


def test_the_audit_applies_the_policy_a_month_ahead(root, tmp_path, spawn):
    today = layout(
        root / "today", {"report.md": MIB, "node_modules/a": 2 * MIB, "prod.dump": 4 * MIB}, days=0
    )
    spawn(*python(""), cwd=today)
    configure(tasks=root)
    (forecast,) = as_json("audit", status=1)["roots"]
    assert [forecast[f"{key}_bytes"] for key in ("kept", "expires", "review", "remains")] == pytest.approx(
        [MIB, 2 * MIB, 4 * MIB, 7 * MIB], abs=50_000
    )


def test_the_audit_finds_each_habit_with_evidence_and_a_fix(root, tmp_path):
    layout(
        root,
        [
            "archive/old/node_modules/a",
            "db/pgdata/base",
            *(f"eval-{n * 7919:x}-copy/x" for n in range(200, 212)),
        ],
    )
    project = layout(tmp_path / "app", {"AGENTS.md": "# Rules\n\nIf it fails, re-run from clean.\n"})
    configure(tasks=root)
    checks = {check["name"]: check for check in as_json("audit", project, status=1)["checks"]}
    assert checks.pop("guard")["result"] == "unknown"  # it is opt-in, so being off fails nothing
    assert all(check["result"] == "fail" and check["fix"] for check in checks.values()), checks
    assert [
        checks[name]["evidence"][0].partition(",")[0]
        for name in ("fresh-starts", "siblings", "archives", "databases")
    ] == [
        f'{project}/AGENTS.md:3 says "re-run from clean"',
        f"12 folders like {root}/eval-*-copy",
        f"{root}/archive/old/node_modules",
        f"{root}/db/pgdata",
    ]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Start fresh.", "fail"),
        ("Never start fresh.", "pass"),
        ("Start fresh, which means\na clean build.", "pass"),
        ("- Start fresh\n- Red means stop", "fail"),
    ],
)
def test_a_fresh_start_may_be_qualified(text, result):
    assert no_fresh_starts({"AGENTS.md": text}).result == result


def test_what_the_audit_cannot_tell_is_unknown():
    assert [check["result"] for check in as_json("audit", status=1)["checks"][-3:]] == ["unknown"] * 3


def test_promtool_accepts_the_metrics_and_the_rules(tmp_path):
    needs("promtool")
    root = expired_task(tmp_path / os.fsdecode(b'odd "\\\n\xff') / "task").parent
    metrics = hygiene("status", root, "--prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert f'verdict="purge"}} {du(root / "task/node_modules")}.0' in metrics
    assert "/task" not in metrics
    subprocess.run(["promtool", "test", "rules", Path(__file__).parents[1] / "rules_test.yml"], check=True)
    assert all(
        f"\n# TYPE {name} " in f"\n{metrics}"
        for name in re.findall(r"hygiene_\w+", (DOCS / "hygiene.rules.yml").read_text())
    )


def test_node_exporter_serves_the_file(root, tmp_path, spawn):
    needs("prometheus-node-exporter")
    (tmp_path / "textfiles").mkdir()
    hygiene("purge", root, "--yes")
    assert (
        hygiene("status", root, "--prometheus", "--output", tmp_path / "textfiles/hygiene.prom").stdout == ""
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    collectors = (
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={tmp_path}/textfiles",
    )
    exporter = spawn("prometheus-node-exporter", *collectors, f"--web.listen-address={address}", ready=False)
    eventually(psutil.Process(exporter.pid).net_connections)
    page = (
        urllib.request.build_opener(urllib.request.ProxyHandler({}))
        .open(f"http://{address}/metrics")
        .read()
        .decode()
    )
    assert "node_textfile_scrape_error 0" in page
    assert "hygiene_volume_free_bytes{" in page and "hygiene_last_purge_timestamp_seconds 0\n" not in page


def test_metrics_replace_only_their_own_file(tmp_path):
    refused(
        hygiene("status", "--prometheus", "--output", write(tmp_path / "notes", "mine")), "no metrics of ours"
    )
    assert [
        hygiene("status", "--prometheus", "--output", tmp_path / "m.prom").returncode for _ in range(2)
    ] == [0, 0]


def test_installing_again_never_widens_or_doubles_the_purge(crontab, awkward):
    hygiene("schedule", "install", "--yes", "--config", awkward)
    refused(hygiene("schedule", "install", "--yes"), "installed with --config")
    refused(hygiene("schedule", "install", "--yes", "--backend", "systemd"), "already installed with cron")
