"""Against a real podman on a private socket. Podman has no build cache, so that part meets a stand-in."""

import http.server
import io
import json
import os
import shutil
import socket
import socketserver
import subprocess
import tarfile
import threading
import time
import urllib.parse
from pathlib import Path

import pytest

from helpers import DAY, MIB, as_json, configure, eventually, items, look, needs, purge, small_disk, write
from hygiene_tui.probes import containers

ENABLED = "[containers]\nenabled = true\n"


def in_a_week():
    return time.time() + 8 * DAY


@pytest.fixture
def address(tmp_path, monkeypatch):
    # A socket's path must be short, and so must podman's run root.
    short = Path(
        subprocess.run(["mktemp", "-d", "/tmp/hygiene-XXXXXX"], capture_output=True, text=True).stdout.strip()
    )
    monkeypatch.setenv("DOCKER_HOST", f"unix://{short}/socket")
    configure(ENABLED)
    yield short / "socket"
    shutil.rmtree(short)


def start_podman(tmp_path, address, spawn):
    needs("podman")
    for shared in ("/run", "/var/lib", "/dev/shm"):
        small_disk(Path(shared))
    private = (
        "--root",
        tmp_path / "storage",
        "--runroot",
        address.parent / "run",
        "--tmpdir",
        address.parent / "tmp",
    )
    command = [
        "podman",
        *private,
        "--storage-driver",
        "vfs",
        "--cgroup-manager",
        "cgroupfs",
        "--events-backend",
        "none",
    ]

    def podman(*arguments, data=b""):
        return (
            subprocess.run([*command, *arguments], input=data, capture_output=True, check=True)
            .stdout.decode()
            .strip()
        )

    try:
        podman("info")
    except subprocess.CalledProcessError as error:
        pytest.skip(f"podman does not run here: {error.stderr.decode().splitlines()[-1]}")
    spawn(*command, "system", "service", "--time", "120", f"unix://{address}", ready=False)
    eventually(address.exists)
    return podman


def image(podman, *tags):
    archive, member = io.BytesIO(), tarfile.TarInfo("blob")
    member.size = MIB
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member, io.BytesIO(os.urandom(MIB)))
    full = podman("import", "-q", "-", data=archive.getvalue()).split(":")[-1]
    for tag in tags:
        podman("tag", full, tag)
    return Path(f"image:{full[:12]}")


@pytest.mark.mounts
def test_idle_images_go_and_volumes_never_do(tmp_path, address, spawn):
    podman = start_podman(tmp_path, address, spawn)
    dangling, pulled = image(podman), image(podman, "registry.invalid/app:1", "registry.invalid/app:latest")
    local, used = image(podman, "mine:1"), image(podman, "registry.invalid/db:1")
    podman("create", "--name", "db", "--network", "none", "registry.invalid/db:1", "/blob")
    podman("volume", "create", "data")
    write(Path(podman("volume", "inspect", "data", "--format", "{{.Mountpoint}}"), "rows"), b"x" * 5000)
    podman(
        "create", "--name", "user", "--network", "none", "-v", "data:/data", "registry.invalid/db:1", "/blob"
    )
    assert purge() == {}, "an image that was first seen today is not idle, however old it is"
    later = items(clock=in_a_week)
    assert {path: item.verdict for path, item in later.items()} == {
        dangling: "purge",
        pulled: "purge",
        local: "review",
        used: "keep",
        Path("volume:data"): "keep",
    }
    assert later[Path("volume:data")].size >= 5000
    assert {path: result.outcome for path, result in purge(clock=in_a_week).items()} == {
        dangling: "deleted",
        pulled: "deleted",
    }
    assert set(items()) == {local, used, Path("volume:data")}
    assert {item["path"] for item in as_json("log")["purges"][0]["items"]} == {str(dangling), str(pulled)}


@pytest.mark.mounts
def test_an_image_that_came_into_use_is_skipped(tmp_path, address, spawn):
    podman = start_podman(tmp_path, address, spawn)
    idle = image(podman, "registry.invalid/app:1")
    items()
    results = purge(
        clock=in_a_week,
        meanwhile=lambda: podman(
            "create", "--name", "late", "--network", "none", "registry.invalid/app:1", "/blob"
        ),
    )
    assert (results[idle].outcome, results[idle].detail) == ("skipped", "used by the container late")


def test_build_cache_goes_by_last_use_and_by_id(address):
    cache = {
        "old": "2020-01-01T00:00:00.123456789Z",
        "new": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }

    class Engine(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            records = [
                {"ID": key, "Size": 9, "CreatedAt": "2019-01-01T00:00:00Z", "LastUsedAt": used}
                for key, used in cache.items()
            ]
            answers = {"version": {"ApiVersion": "1.43"}, "df": {"BuildCache": records}, "info": {}}
            self.answer(answers.get(self.path.split("/")[-1], []))

        def do_POST(self):
            (key,) = json.loads(urllib.parse.parse_qs(self.path.partition("?")[2])["filters"][0])["id"]
            del cache[key]
            self.answer({"CachesDeleted": [key]})

        def answer(self, body):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(body).encode())

    with socketserver.UnixStreamServer(str(address), Engine) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            results = purge()
        finally:
            server.shutdown()
    assert ([result.outcome for result in results.values()], list(cache)) == (["deleted"], ["new"])


@pytest.mark.parametrize("hung", [False, True])
def test_an_absent_or_hung_engine_costs_one_line(root, address, monkeypatch, hung):
    monkeypatch.setattr(containers, "TIMEOUT", 0.2)
    configure(ENABLED, tasks=root)
    with socket.socket(socket.AF_UNIX) as deaf:
        if hung:
            deaf.bind(str(address))
            deaf.listen()
        snapshot = look()
    (warning,) = snapshot.warnings
    assert ("does not answer" if hung else "cannot be reached") in warning
    assert len(snapshot.found.items) == 1


def test_containers_are_off_unless_enabled_and_no_root_is_named(root, address):
    assert look(root).warnings == ()
    configure("")
    assert look().warnings == ()
