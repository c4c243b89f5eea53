"""Serve packages on loopback, and install them with the real managers, so that tests need no network."""

import base64
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import pytest

import archives
from helpers import needs, write

_VENV = Path(sys.prefix)
# Where `.ci/managers` puts them. They are linked one by one, since those folders also hold a Python.
_PROGRAMS = {
    "uv": "bin/uv",
    "uvx": "bin/uvx",
    "berry": "berry/node_modules/.bin/yarn",
    **{name: f"conda/bin/{name}" for name in ("node", "conda", "pixi")},
    **{name: f"node/node_modules/.bin/{name}" for name in ("npm", "npx", "pnpm", "yarn", "bun")},
    **{name: f"python/bin/{name}" for name in ("poetry", "tox", "nox", "meson")},
}
_OUTER_TEMP = os.environ.get("TMPDIR", "/tmp")  # a test's own is scanned, aged and purged
_CONDA_SYSTEM = "osx" if sys.platform == "darwin" else "linux"
_CONDA_PLATFORM = f"{_CONDA_SYSTEM}-{platform.machine().removeprefix('x86_')}"

# Where each manager installs. `berry` is Yarn 4.
NODE = dict.fromkeys(("npm", "pnpm", "yarn", "berry", "bun", "bun-isolated"), "node_modules")
PYTHON = {"pip": ".venv", "uv": ".venv", "poetry": ".venv", "tox": ".tox/py", "nox": ".nox/tests"}
CONDA = {"conda": "env", "pixi": ".pixi/envs/default"}
ENVIRONMENTS = NODE | PYTHON | CONDA


class Registry:
    """An npm registry, a Python index and a conda channel in one. Each package's `NAME` is its name."""

    def __init__(self, url, pages):
        self.url, self._pages = url, pages
        self.channel = f"{url}/conda"
        self._wheel_links = defaultdict(dict)
        self._conda_records = {}
        self._index_channel()

    def add(self, tool, name, size=archives.FILE_SIZE):
        """Publish a package that the manager can install."""
        if tool in NODE:
            return self.add_npm(name, size)
        return self.add_wheel(name, size) if tool in PYTHON else self.add_conda(name, size)

    def add_npm(self, name, size=archives.FILE_SIZE, dependencies=()):
        """The name may have a scope. `ALIAS@npm:NAME@1.0.0` installs it under another."""
        manifest, packed = archives.npm_tarball(name, size, dependencies)
        tarball = f"/{name}/-/{name.rpartition('/')[2]}-1.0.0.tgz"
        manifest["dist"] = {
            "tarball": self.url + tarball,
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}",
            "shasum": hashlib.sha1(packed).hexdigest(),
        }
        index = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": manifest},
            "time": {"1.0.0": "2020-01-01T00:00:00Z"},
        }
        self._pages[tarball] = ("application/octet-stream", packed)
        self._pages[f"/{name}"] = ("application/json", json.dumps(index).encode())
        return name

    def add_wheel(self, name, size=archives.FILE_SIZE):
        self._publish_wheel(f"{name}-1.0-py3-none-any.whl", archives.wheel(name, size))
        return name

    def _publish_wheel(self, wheel, packed):
        link = f'<a href="/{wheel}#sha256={hashlib.sha256(packed).hexdigest()}">{wheel}</a>'
        self._pages[f"/{wheel}"] = ("application/octet-stream", packed)
        name = wheel.partition("-")[0]
        self._wheel_links[name][wheel] = link
        self._pages[f"/simple/{name}/"] = ("text/html", "".join(self._wheel_links[name].values()).encode())

    def add_conda(self, name, size=archives.FILE_SIZE):
        record, packed = archives.conda_package(name, size)
        file = f"{name}-1.0-0.tar.bz2"
        self._pages[f"/conda/noarch/{file}"] = ("application/octet-stream", packed)
        self._conda_records[file] = record | {
            "size": len(packed),
            "md5": hashlib.md5(packed).hexdigest(),
            "sha256": hashlib.sha256(packed).hexdigest(),
        }
        self._index_channel()
        return name

    def _index_channel(self):
        for subdir, records in (("noarch", self._conda_records), (_CONDA_PLATFORM, {})):
            index = {"info": {"subdir": subdir}, "packages": records, "packages.conda": {}}
            self._pages[f"/conda/{subdir}/repodata.json"] = ("application/json", json.dumps(index).encode())

    @property
    def env(self):
        """The variables that point every tool here, and nowhere else."""
        return {
            "npm_config_registry": self.url,
            "pnpm_config_registry": self.url,
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
            "YARN_REGISTRY": self.url,
            "YARN_NPM_REGISTRY_SERVER": self.url,
            "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "0",  # with CI set, it would refuse to write a lockfile
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{self.url}/simple",
            "PIP_TRUSTED_HOST": "127.0.0.1",  # pip caches nothing from a host that it does not trust
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_DEFAULT_INDEX": f"{self.url}/simple",
            "UV_PYTHON": sys.executable,
            "UV_PYTHON_DOWNLOADS": "never",
            "POETRY_KEYRING_ENABLED": "false",
            "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
            "CONDA_CHANNELS": self.channel,
            "CONDA_DEFAULT_CHANNELS": self.channel,
            # Left alone, Yarn 1 as root and conda write outside the home folder.
            "YARN_CACHE_FOLDER": str(Path.home() / ".cache/yarn"),
            "CONDA_PKGS_DIRS": str(Path.home() / ".conda/pkgs"),
            "CONDA_ENVS_PATH": str(Path.home() / ".conda/envs"),
            # A request for any public registry comes here too, and is refused.
            "HTTPS_PROXY": self.url,
            "https_proxy": self.url,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def install(self, tool, project, *packages, options=()):
        """Install into `project / ENVIRONMENTS[tool]`, or skip the test if the manager is missing."""
        needs_manager(tool)
        project.mkdir(parents=True, exist_ok=True)
        for name, text in self._manifests(tool, list(packages)).items():
            if not (project / name).exists():
                write(project / name, text)
        if tool in ("poetry", "tox", "nox"):  # they seed an environment with pip, which a real index has too
            for wheel in _VENV.glob("python/lib/*/site-packages/virtualenv/seed/wheels/embed/*.whl"):
                self._publish_wheel(wheel.name, wheel.read_bytes())
        elif tool == "uv":
            self.run(project, "uv", "venv", "-q")
        elif tool == "pip":
            self.run(project, sys.executable, "-m", "venv", "--without-pip", ".venv")
        self.run(project, *_install_command(tool, packages), *options)
        return project

    def _manifests(self, tool, packages):
        listed = json.dumps(packages)
        manifest = {"package.json": '{"name": "app", "private": true}\n'}
        match tool:
            case "npm" | "pnpm" | "yarn":
                return manifest
            case "berry":  # Yarn 1 hands over to the program that `yarnPath` names
                settings = f"nodeLinker: node-modules\nyarnPath: {os.path.realpath(shutil.which('berry'))}\n"
                return manifest | {".yarnrc.yml": settings}
            case "bun" | "bun-isolated":
                linker = "hoisted" if tool == "bun" else "isolated"
                return manifest | {"bunfig.toml": f'[install]\nlinker = "{linker}"\n'}
            case "poetry":
                return {
                    "poetry.toml": "[virtualenvs]\nin-project = true\n",
                    "pyproject.toml": (
                        f'[project]\nname = "app"\nrequires-python = ">=3.11"\ndependencies = {listed}\n'
                        "[tool.poetry]\npackage-mode = false\n"
                        f'[[tool.poetry.source]]\nname = "local"\nurl = "{self.url}/simple"\n'
                    ),
                }
            case "tox":
                deps = "".join(f"    {name}\n" for name in packages)
                return {"tox.ini": f"[tox]\nenv_list = py\n[testenv]\nskip_install = true\ndeps =\n{deps}"}
            case "nox":
                session = f"@nox.session\ndef tests(session):\n    session.install(*{listed})\n"
                return {"noxfile.py": f"import nox\n\n{session}"}
            case "conda":
                return {"environment.yml": f"channels: [{self.channel}]\ndependencies: {listed}\n"}
            case "pixi":
                workspace = (
                    f'name = "app"\nchannels = ["{self.channel}"]\nplatforms = ["{_CONDA_PLATFORM}"]\n'
                )
                wanted = "".join(f'{name} = "*"\n' for name in packages)
                return {"pixi.toml": f"[workspace]\n{workspace}[dependencies]\n{wanted}"}
        return {}

    def run(self, folder, *command):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | self.env, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert not done.returncode, (command, done.stdout, done.stderr)


def needs_manager(tool):
    """The machine's own npm or pnpm will do. Of the others it may have a broken shim or an old release."""
    program = tool.removesuffix("-isolated")
    if program in ("npm", "pnpm"):
        needs(program)
    elif program != "pip" and not (_VENV / _PROGRAMS[program]).exists():
        pytest.skip(f"{program} is not installed in {_VENV.name}; .ci/managers does that")


def _install_command(tool, packages):
    if tool in NODE:
        return (tool.removesuffix("-isolated"), "add" if packages else "install", *packages)
    newest = _VENV / "python/bin/python"
    pip = (newest if newest.exists() else sys.executable, "-m", "pip")
    return {
        "pip": (*pip, "--python", ".venv/bin/python", "install", *packages),
        "uv": ("uv", "pip", "install", "--python", ".venv", *packages),
        "poetry": ("poetry", "install"),
        "tox": ("tox", "run", "--notest"),
        "nox": ("nox", "--install-only"),
        "conda": ("conda", "env", "create", "--quiet", "--prefix", "./env", "--file", "environment.yml"),
        "pixi": ("pixi", "install"),
    }[tool]


@contextmanager
def newest_managers():
    """Put those that are installed first on the PATH."""
    with tempfile.TemporaryDirectory(prefix="managers-", dir=_OUTER_TEMP) as links:
        for name, place in _PROGRAMS.items():
            if (_VENV / place).exists():
                Path(links, name).symlink_to(_VENV / place)
        with mock.patch.dict(os.environ, PATH=f"{links}:{os.environ['PATH']}"):
            yield


@contextmanager
def serving():
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content_type, content = pages.get(unquote(self.path), ("text/plain", b""))
            self.send_response(200 if content else 404)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "max-age=3600")
            self.end_headers()
            return content

        def do_GET(self):
            with suppress(ConnectionError):  # uv hangs up once it has a wheel's metadata
                self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, newest_managers():
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Registry(f"http://127.0.0.1:{server.server_port}", pages)
        finally:
            server.shutdown()


def name_in(project, package):
    """The `NAME` that the project gets by loading the package, or nothing if it cannot."""
    pythons = [project / folder / "bin/python" for folder in PYTHON.values() if (project / folder).exists()]
    programs = [
        project / folder / "bin" / package for folder in CONDA.values() if (project / folder).exists()
    ]
    if pythons:
        command = [pythons[0], "-B", "-c", f"import {package}; print({package}.NAME)"]
    else:
        command = programs or ["node", "-p", f"require({package!r}).NAME"]
    try:
        return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def loads(project, package):
    """Whether the project can still load the package."""
    return name_in(project, package) == package
