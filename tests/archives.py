"""Packages as their registries publish them: an npm tarball, a wheel and a conda package."""

import base64
import hashlib
import io
import json
import os
import tarfile
import zipfile

FILE_SIZE = 100_000
_SERVER = (
    "#!/usr/bin/env node\nconsole.log('ready');\nif (process.argv[2] === 'stay') setInterval(() => {}, 1000);"
)
_CONDA_PREFIX = "/opt/anaconda1anaconda2anaconda3"


def _bulk(folder, size):
    return {f"{folder}/data/{number}.bin": os.urandom(FILE_SIZE) for number in range(size // FILE_SIZE)}


def _tar(files, compression):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}", compresslevel=1) as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(content), 0o755 if content.startswith(b"#!/") else 0o644
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def npm_tarball(name, size, dependencies):
    """Returns the manifest and the tarball."""
    manifest = {"name": name, "version": "1.0.0", "bin": {name.rpartition("/")[2]: "cli.js"}}
    if dependencies:
        manifest["dependencies"] = dict.fromkeys(dependencies, "1.0.0")
    files = {
        "package/package.json": json.dumps(manifest).encode(),
        "package/index.js": f"exports.NAME = {name!r};".encode(),
        "package/cli.js": f"{_SERVER} // {name}".encode(),
    }
    return manifest, _tar(files | _bulk("package", size), "gz")


def wheel(name, size):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}/__init__.py": f"NAME = {name!r}".encode(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    } | _bulk(name, size)
    record = ""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(content)}\n"
            archive.writestr(path, content)
        archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return packed.getvalue()


def conda_package(name, size):
    """Returns the index record and the archive. The installer writes its prefix into the program."""
    program = f"bin/{name}"
    files = {
        program: f'#!/bin/sh\n. "{_CONDA_PREFIX}/share/{name}/name.sh"\necho "$NAME"\n'.encode(),
        f"share/{name}/name.sh": f"NAME={name!r}\n".encode(),
    } | _bulk(f"share/{name}", size)
    paths = {
        path: {
            "_path": path,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }
        for path, content in files.items()
    }
    paths[program] |= {"file_mode": "text", "prefix_placeholder": _CONDA_PREFIX}
    record = {
        "name": name,
        "version": "1.0",
        "build": "0",
        "build_number": 0,
        "depends": [],
        "noarch": "generic",
        "subdir": "noarch",
    }
    info = {
        "info/index.json": json.dumps(record).encode(),
        "info/paths.json": json.dumps({"paths": list(paths.values()), "paths_version": 1}).encode(),
        "info/files": "".join(f"{path}\n" for path in files).encode(),
    }
    return record, _tar(info | files, "bz2")
