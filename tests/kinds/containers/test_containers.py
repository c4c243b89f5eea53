"""Against a real podman on a private socket. API versions that Debian's Docker lacks meet a stand-in."""

import hashlib
import http.server
import io
import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import sys
import tarfile
import threading
import time
import urllib.parse
from pathlib import Path

import pytest

from helpers import DAY, MIB, as_json, configure, eventually, items, look, needs, purge, small_disk, write
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.objection import Code
from hygiene_tui.system import container_engine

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
    for shared in ("/run", "/var/lib", "/var/cache", "/dev/shm"):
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
    imported, built = image(podman), image(podman, "registry.invalid/app:1", "registry.invalid/app:latest")
    context = write(tmp_path / "context/Dockerfile", "FROM scratch\nCOPY Dockerfile /\n").parent
    dangling = Path(f"image:{podman('build', '--quiet', context)[:12]}")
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
        imported: "review",
        built: "review",  # podman gives it a digest, though no registry has seen it
        local: "review",
        used: "keep",
        Path("volume:data"): "keep",
    }
    assert later[Path("volume:data")].size >= 5000
    assert {path: result.outcome for path, result in purge(clock=in_a_week).items()} == {dangling: "deleted"}
    assert purge(clock=in_a_week, marked=[built])[built].outcome == "deleted"
    assert set(items()) == {imported, local, used, Path("volume:data")}
    assert [item["path"] for entry in as_json("log")["purges"] for item in entry["items"]] == [
        str(dangling),
        str(built),
    ]


@pytest.mark.mounts
def test_an_image_that_came_into_use_is_skipped(tmp_path, address, spawn):
    podman = start_podman(tmp_path, address, spawn)
    idle = image(podman, "registry.invalid/app:1")
    items()
    results = purge(
        clock=in_a_week,
        marked=[idle],
        meanwhile=lambda: podman(
            "create", "--name", "late", "--network", "none", "registry.invalid/app:1", "/blob"
        ),
    )
    assert (results[idle].outcome, "container late" in results[idle].detail) == ("skipped", True)
    assert items()[idle].has_objection(Code.IN_USE)


CLASSIC = {"Driver": "overlay2", "DriverStatus": [["Backing Filesystem", "extfs"]]}
CONTAINERD = {"Driver": "overlayfs", "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}


class Docker(http.server.BaseHTTPRequestHandler):
    """Answers as Docker's API reference describes, from what `docker` below put on the server."""

    def do_GET(self):
        path, query, engine = self.route()
        answers = {
            "version": {"ApiVersion": engine.api, "Components": [{"Name": "Engine"}]},
            "info": engine.store,
            "containers/json": [],
            "images/json": [{**image, "Identity": None} for image in engine.images],
            "system/df": self.usage("verbose" in query),
        }
        self.answer((answers | {f"images/{image['Id']}/json": image for image in engine.images})[path])

    def do_POST(self):
        _, query, engine = self.route()
        (pattern,) = json.loads(query["filters"][0])["id"]
        gone = [key for key in engine.cache if re.search(pattern, key)]
        engine.cache = {key: record for key, record in engine.cache.items() if key not in gone}
        self.answer({"CachesDeleted": gone})

    def do_DELETE(self):
        path, query, engine = self.route()
        engine.removed.append((path.removeprefix("images/"), query["force"]))
        self.answer([])

    def usage(self, verbose):
        cache = [
            {"ID": key, "Size": 9, "CreatedAt": "2019-01-01T00:00:00Z", **record}
            for key, record in self.server.cache.items()
        ]
        volumes = [{"Name": "data", "UsageData": {"Size": 7, "RefCount": 0}}]
        if self.server.api < "1.52" or (self.server.api == "1.52" and not verbose):
            return {"BuildCache": cache, "Volumes": volumes}
        return {
            field: {"TotalCount": len(listed)} | ({"Items": listed} if verbose else {})
            for field, listed in (("BuildCacheUsage", cache), ("VolumeUsage", volumes))
        }

    def route(self):
        path, _, query = re.sub(r"^/(v[\d.]+/)?", "", self.path).partition("?")
        return urllib.parse.unquote(path), urllib.parse.parse_qs(query), self.server

    def answer(self, body):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(body).encode())


@pytest.fixture
def docker(address):
    with socketserver.UnixStreamServer(str(address), Docker) as server:
        server.api, server.store, server.images, server.cache, server.removed = "1.43", CLASSIC, [], {}, []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("api", ["1.43", "1.52", "1.53"])
def test_build_cache_goes_by_last_use_and_by_id(docker, api):
    docker.api = api
    docker.cache = {
        "old": {"LastUsedAt": "2020-01-01T00:00:00.123456789Z"},
        "base": {},
        "new": {"LastUsedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), " Parents": ["base"]},
        "busy": {"InUse": True},
    }
    found = items()
    assert (found[Path("volume:data")].size, found[Path("build-cache:in-use")].verdict) == (7, "keep")
    assert [result.outcome for result in purge().values()] == ["deleted"]
    assert list(docker.cache) == ["base", "new", "busy"]


def pulled_from(repository):
    return {"Pull": [{"Repository": repository}]}


@pytest.mark.parametrize(
    ("api", "store", "tag", "identity", "goes"),
    [
        ("1.53", CLASSIC, "registry.invalid:5000/app:1", None, True),
        ("1.43", {}, "mine:1", None, False),
        ("1.52", CONTAINERD, "mine:1", None, False),
        ("1.52", CONTAINERD | {"Driver": "btrfs"}, "mine:1", None, False),
        ("1.53", CONTAINERD, "mine:1", None, False),
        ("1.53", CONTAINERD, "mine:1", {"Build": [{"Ref": "abc"}]}, False),
        ("1.53", CONTAINERD, "alpine:3", pulled_from("docker.io/library/alpine"), True),
        ("1.53", CONTAINERD, "renamed:1", pulled_from("docker.io/library/alpine"), False),
        ("1.53", CONTAINERD, "127.0.0.1:5000/a:1", pulled_from("127.0.0.1:5000/a"), False),
    ],
)
def test_a_tagged_image_goes_only_when_a_pull_is_proven(docker, api, store, tag, identity, goes):
    digests = [f"{tag.rpartition(':')[0]}@sha256:{'d' * 64}"]
    docker.api, docker.store = api, store
    docker.images = [
        {
            "Id": f"sha256:{'a' * 64}",
            "Size": 9,
            "RepoTags": [tag],
            "RepoDigests": digests,
            "Identity": identity,
        }
    ]
    assert items()[Path(f"image:{'a' * 12}")].verdict == "review"
    purge(clock=in_a_week)
    assert docker.removed == [(tag, ["False"])] * goes


def add_context(folder, name, host):
    meta = {"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host, "SkipTLSVerify": False}}}
    write(folder / f"contexts/meta/{hashlib.sha256(name.encode()).hexdigest()}/meta.json", json.dumps(meta))


@pytest.mark.parametrize("chosen_by", ["config.json", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_HOST"])
def test_the_engine_is_found_through_the_docker_context(docker, address, home, monkeypatch, chosen_by):
    folder = home / ("elsewhere" if chosen_by == "DOCKER_CONFIG" else ".docker")
    add_context(folder, "colima", f"unix://{address}")
    add_context(folder, "stopped", f"unix://{address}-absent")
    current = "colima" if chosen_by in ("config.json", "DOCKER_CONFIG") else "stopped"
    write(folder / "config.json", json.dumps({"currentContext": current}))
    variables = {"DOCKER_CONTEXT": "colima", "DOCKER_CONFIG": str(folder), "DOCKER_HOST": f"unix://{address}"}
    monkeypatch.delenv("DOCKER_HOST")
    if chosen_by in variables:
        monkeypatch.setenv(chosen_by, variables[chosen_by])
    assert container_engine.engine_address() == f"unix://{address}"  # or the next line would ask another
    assert list(items()) == [Path("volume:data")]


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ('{"currentContext": "gone"}', "context gone is not found"),
        ('{"currentContext": "server"}', "not a local socket"),
        ('{"currentContext": ', "cannot read"),
        ("[1]", "cannot read"),
    ],
)
def test_a_missing_remote_or_damaged_context_never_means_the_default_socket(
    home, monkeypatch, config, phrase
):
    add_context(home / ".docker", "server", "ssh://server.invalid")
    write(home / ".docker/config.json", config)
    monkeypatch.delenv("DOCKER_HOST")
    with pytest.raises(HygieneError, match=phrase):
        container_engine.engine_address()


@pytest.mark.parametrize("config", ["", "{}", '{"currentContext": "default"}'])
def test_no_context_means_the_default_socket(home, monkeypatch, config):
    monkeypatch.delenv("DOCKER_HOST")
    write(home / ".docker/config.json", config)
    assert container_engine.engine_address() is None


@pytest.mark.parametrize("hung", [False, True])
def test_an_absent_or_hung_engine_costs_one_line(root, address, monkeypatch, hung):
    monkeypatch.setattr(container_engine, "TIMEOUT", 0.2)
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


def test_without_a_socket_the_hint_does_not_import_the_library():
    code = (
        "import sys; from hygiene_tui.engine import context, scope, services\n"
        "print(repr(services.containers_hint(context.Context(scope.read_scope()))), 'docker' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "'' False\n"
