"""A real Docker engine that has no network, and that shares no mount or process with this machine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from docker import APIClient

from helpers import MB, eventually, write

# `.ci/run` unpacks Debian's packages there. TESTS_DOCKER names another such folder.
PROGRAMS = Path(os.environ.get("TESTS_DOCKER") or Path(sys.prefix, "daemons"))
PATH = f"{PROGRAMS}/usr/bin:{PROGRAMS}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"
PRIVATE = ("unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")
# The engine writes to these whatever its options say.
BOOT = """
for shared in /run /opt /var/lib; do mount -t tmpfs none $shared || exit; done
mount -t overlay none -o "lowerdir=/etc,upperdir=$PWD/etc,workdir=$PWD/etc-work" /etc || exit
mkdir /run/disk && mount --bind data /run/disk && exec dockerd --config-file "$PWD/daemon.json"
"""


class Dockerd:
    def __init__(self, folder, as_in_a_vm):
        """`as_in_a_vm`, the engine knows its data by a path that does not exist out here."""
        self.folder, self.address = folder, f"unix://{folder}/socket"
        for name in ("data", "etc", "etc-work"):
            (folder / name).mkdir()
        settings = {
            "hosts": [self.address],
            "data-root": "/run/disk" if as_in_a_vm else f"{folder}/data",
            "bridge": "none",
            **dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False),
        }
        write(folder / "daemon.json", json.dumps(settings))

    def start(self):
        with open(self.folder / "log", "w") as log:
            self._unshare = subprocess.Popen(
                [*PRIVATE, "sh", "-c", BOOT], cwd=self.folder, env={"PATH": PATH}, stdout=log, stderr=log
            )
        eventually(lambda: self._unshare.poll() is not None or self("version", "-f", ".", check=False) == ".")
        if self._unshare.poll() is not None:
            pytest.skip(f"Docker does not run here: {(self.folder / 'log').read_text().splitlines()[-1]}")

    def stop(self):
        if self._unshare.poll() is None:
            for engine in psutil.Process(self._unshare.pid).children():
                engine.kill()  # and with it all that is in its namespace
            self._unshare.wait()

    def __call__(self, *arguments, check=True, **variables):
        env = {"PATH": PATH, "HOME": str(self.folder), "DOCKER_HOST": self.address} | variables
        done = subprocess.run(["docker", *map(str, arguments)], env=env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return "" if done.returncode else done.stdout.strip()

    def build(self, files, *tags, base="scratch", buildkit=False):
        """Build an image with a layer of 1 MB for each letter, and return its item's path."""
        context = Path(tempfile.mkdtemp(dir=self.folder))
        for name in files:
            os.utime(write(context / name, name * MB), (0, 0))
        write(context / "Dockerfile", f"FROM {base}\n" + "".join(f"COPY {name} /\n" for name in files))
        options = (word for tag in tags for word in ("--tag", tag))
        image = self("build", "--quiet", *options, context, DOCKER_BUILDKIT=str(int(buildkit)))
        # BuildKit lets go of its records, and notes their last use, only after the client has returned.
        with APIClient(self.address, version="auto") as client:
            eventually(lambda: not any(record["InUse"] for record in client.df()["BuildCache"] or ()))
        return Path(f"image:{image.removeprefix('sha256:')[:12]}")

    def images(self):
        return {Path(f"image:{image_id}") for image_id in self("images", "--all", "--quiet").split()}

    def pretend_pulled(self, repositories):
        """Give each image the digest that a pull from its repository leaves. There is no registry here."""
        digests = {image: f"{name}@sha256:{'d' * 52}{id_of(image)}" for image, name in repositories.items()}
        full = {image: self("inspect", "--format", "{{.Id}}", id_of(image)) for image in repositories}
        self.stop()
        (file,) = self.folder.glob("data/image/*/repositories.json")
        store = json.loads(file.read_text())
        for image, name in repositories.items():
            store["Repositories"].setdefault(name, {})[digests[image]] = full[image]
        file.write_text(json.dumps(store))
        self.start()
        return digests

    def empty(self):
        self("system", "prune", "--all", "--force")
        for volume in self("volume", "ls", "--quiet").split():
            self("volume", "rm", volume)


def id_of(image):
    return str(image).partition(":")[2]


@contextmanager
def running(as_in_a_vm=False):
    if not (PROGRAMS / "usr/sbin/dockerd").exists():
        pytest.skip(f"Docker is not unpacked in {PROGRAMS}; .ci/run does that")
    if os.geteuid():
        pytest.skip("a Docker engine needs root")
    folder = Path(tempfile.mkdtemp(prefix="hygiene-", dir="/tmp"))  # a socket's path must be short
    engine = Dockerd(folder, as_in_a_vm)
    try:
        engine.start()
        yield engine
    finally:
        engine.stop()
        shutil.rmtree(folder)
