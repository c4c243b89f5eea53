"""A firing under real cron and systemd, and the metrics of three hosts in a real Prometheus."""

import json
import re
from pathlib import Path

import machines
import pytest

from helpers import MB, ROOMY, age, configure, eventually, hygiene, layout, needs, program, repository, write

MANUAL = Path(__file__).parents[3] / "docs/setup.md"


@pytest.fixture
def machine(tmp_path):
    with machines.machine(tmp_path) as sandbox:
        yield sandbox


@pytest.mark.parametrize("backend", ["cron", "systemd"])
def test_a_firing_purges_with_our_tools_and_is_recorded(backend, machine, root, tmp_path, home, monkeypatch):
    fire = getattr(machines, backend)(machine)
    state = tmp_path / 'my 100% $HOME\'s "state"'
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    cache = layout(tmp_path / "ccache", {"CACHEDIR.TAG": "x", f"a/b/{'c' * 31}R": MB, "a/stats": "0"})
    monkeypatch.setenv("CCACHE_DIR", str(cache))
    tool = program(tmp_path / "tools", "ccache", 'rm -r "$CCACHE_DIR/a"')
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    configure(f'{ROOMY}[guard]\nreclaim = true\n[caches]\nmax_age = "7d"', tasks=root)
    machine.hygiene("schedule", "install", "--yes", "--backend", backend, "--metrics", tmp_path / "m.prom")
    (tmp_path / "m.prom").unlink()
    fire()
    jobs = ["purge", "alert", *["metrics"] * (backend == "systemd")]  # 12:10 is no quarter of an hour
    records = state / "hygiene/schedule"
    eventually(
        lambda: all((records / name).exists() for name in ("purge.log", *(f"{job}.ended" for job in jobs)))
    )
    assert str(cache) in (log := (records / "purge.log").read_text()) and "status 0" in log
    assert [path.exists() for path in (root / "control/node_modules", cache / "a")] == [False, False], log
    assert (root / "control/report.md").exists()
    assert (tmp_path / "m.prom").exists() or backend == "cron"
    audit = json.loads(machine.hygiene("audit", "--json", check=False))
    passed = {check["name"] for check in audit["checks"] if check["result"] == "pass"}
    assert passed >= {"guard", *(f"{job}-scheduled" for job in jobs)}, audit
    machine.hygiene("schedule", "remove", "--yes")
    assert "Nothing is scheduled" in machine.hygiene("schedule", "remove")
    assert [(records / name).exists() for name in ("launch.sh", "purge.log")] == [False, True]


def test_the_manuals_query_gives_the_costliest_projects_of_three_hosts(machine, tmp_path):
    needs("prometheus", "promtool", "prometheus-node-exporter")
    hosts = {9101: {"shop": 3, "api": 5}, 9102: {"shop": 3, 'we"b': 4}, 9103: {"shop": 3, "api": 2}}
    for port, projects in hosts.items():
        code = tmp_path / f"{port}/code"
        for name, size in projects.items():
            age(write(repository(code / name) / "data.bin", size * MB))
        config = configure(file=code.parent / "config.toml", repos=code)
        hygiene("status", "--config", config, "--prometheus", "--output", code.parent / "hygiene.prom")
        machine.start(
            *("prometheus-node-exporter", "--collector.disable-defaults", "--collector.textfile"),
            *(f"--collector.textfile.directory={code.parent}", f"--web.listen-address=127.0.0.1:{port}"),
        )
    targets = [{"targets": [f"127.0.0.1:{port}" for port in hosts]}]
    scrapes = [{"job_name": "node", "scrape_interval": "500ms", "static_configs": targets}]
    settings = write(tmp_path / "prometheus.yml", json.dumps({"scrape_configs": scrapes}))
    machine.start(
        *("prometheus", f"--config.file={settings}", f"--storage.tsdb.path={tmp_path}/data"),
        "--web.listen-address=127.0.0.1:9090",
    )

    def ask(query):
        command = ("promtool", "query", "instant", "--format=json", "http://127.0.0.1:9090", query)
        return json.loads(machine.run(*command, check=False) or "[]")

    eventually(lambda: len(ask("hygiene_last_scan_timestamp_seconds")) == 3, 60)
    found = ask(re.search(r"```promql\n(.*)", MANUAL.read_text())[1])
    assert [(series["metric"]["project"], int(series["value"][1]) // MB) for series in found] == [
        ("shop", 9),
        ("api", 7),
        ('we"b', 4),
    ]
