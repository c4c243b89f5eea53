"""Build npm and Python packages, and serve them on loopback, so that real installs need no network."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_VENV = Path(sys.executable).parent.parent
TOOL_FOLDERS = f"{_VENV}/bin:{_VENV}/pnpm/node_modules/.bin"
_FILE_SIZE = 100_000
_SERVER = (
    "#!/usr/bin/env node\nconsole.log('ready');\nif (process.argv[2] === 'stay') setInterval(() => {}, 1000);"
)


def _bulk(size):
    return {f"data/{number}.bin": os.urandom(_FILE_SIZE) for number in range(size // _FILE_SIZE)}


class Registry:
    """An npm registry and a Python index in one. Each package's `NAME` is its name."""

    def __init__(self, url, pages):
        self.url, self._pages = url, pages

    def add_npm(self, name, size=_FILE_SIZE):
        manifest = {"name": name, "version": "1.0.0", "bin": {name: "cli.js"}}
        files = {
            "package.json": json.dumps(manifest).encode(),
            "index.js": f"exports.NAME = {name!r};".encode(),
            "cli.js": f"{_SERVER} // {name}".encode(),
        }
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            for path, content in (files | _bulk(size)).items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size, member.mode = len(content), 0o755 if path == "cli.js" else 0o644
                archive.addfile(member, io.BytesIO(content))
        tarball = f"/{name}/-/{name}-1.0.0.tgz"
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        manifest["dist"] = {"tarball": self.url + tarball, "integrity": f"sha512-{digest}"}
        index = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": manifest},
            "time": {"1.0.0": "2020-01-01T00:00:00Z"},
        }
        self._pages[tarball] = ("application/octet-stream", packed.getvalue())
        self._pages[f"/{name}"] = ("application/json", json.dumps(index).encode())
        return name

    def add_wheel(self, name, size=_FILE_SIZE):
        info = f"{name}-1.0.dist-info"
        files = {
            f"{name}/__init__.py": f"NAME = {name!r}",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        } | {f"{name}/{path}": content for path, content in _bulk(size).items()}
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        wheel = f"{name}-1.0-py3-none-any.whl"
        self._pages[f"/{wheel}"] = ("application/octet-stream", packed.getvalue())
        self._pages[f"/simple/{name}/"] = ("text/html", f'<a href="/{wheel}">{wheel}</a>'.encode())
        return name

    @property
    def env(self):
        """The variables that point every tool here, and nowhere else."""
        return {
            "npm_config_registry": self.url,
            "pnpm_config_registry": self.url,
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{self.url}/simple",
            "PIP_TRUSTED_HOST": "127.0.0.1",  # pip caches nothing from a host that it does not trust
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_DEFAULT_INDEX": f"{self.url}/simple",
            "UV_PYTHON": sys.executable,
            "UV_PYTHON_DOWNLOADS": "never",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def install(self, tool, project, *packages, options=()):
        """Install with npm, pnpm, uv or pip, into the project's `node_modules` or `.venv`."""
        project.mkdir(parents=True, exist_ok=True)
        if tool in ("npm", "pnpm"):
            if not (project / "package.json").exists():
                (project / "package.json").write_text('{"name": "app", "private": true}\n')
            commands = [(tool, "add" if packages else "install", *packages, *options)]
        elif tool == "uv":
            commands = [
                ("uv", "venv", "-q"),
                ("uv", "pip", "install", "--python", ".venv", *packages, *options),
            ]
        else:
            commands = [
                (sys.executable, "-m", "venv", "--without-pip", ".venv"),
                (sys.executable, "-m", "pip", "--python", ".venv/bin/python", "install", *packages),
            ]
        for command in commands:
            self.run(project, *command)
        return project

    def run(self, folder, *command):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | self.env, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert not done.returncode, (command, done.stdout, done.stderr)


@contextmanager
def serving():
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content_type, content = pages.get(self.path, ("text/plain", b""))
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

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Registry(f"http://127.0.0.1:{server.server_port}", pages)
        finally:
            server.shutdown()


def loads(project, package):
    """Whether the project can still import the package."""
    if (project / ".venv").exists():
        command = [project / ".venv/bin/python", "-B", "-c", f"import {package}; print({package}.NAME)"]
    else:
        command = [shutil.which("node"), "-p", f"require({package!r}).NAME"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout.strip() == package
