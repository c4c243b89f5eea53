"""Find the container engine as the `docker` command does. Colima, OrbStack and Docker Desktop set a context.

The docker library reads contexts only from 7.2, and takes the default socket when the named one is missing.
That could be another engine, so the two small files are read here.
"""

import hashlib
import json
import os
from typing import Any

from hygiene_tui.core.errors import HygieneError, cause


def engine_address() -> str | None:
    """Return the engine's address, or None for the default socket. Raises HygieneError."""
    if host := os.environ.get("DOCKER_HOST"):
        return host
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    name = os.environ.get("DOCKER_CONTEXT") or _read_text(f"{folder}/config.json", "currentContext")
    if name in ("", "default"):
        return None
    key = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    host = _read_text(f"{folder}/contexts/meta/{key}/meta.json", "Endpoints", "docker", "Host")
    if not host:
        raise HygieneError(f"the Docker context {name} is not found; choose one with `docker context use`")
    if not host.startswith("unix://"):
        # Someone who looks at a server for an afternoon has not asked for it to be cleaned.
        raise HygieneError(
            f"the Docker context {name} is not a local socket, and is left alone; set DOCKER_HOST to clean it"
        )
    return host


def _read_text(path: str, *keys: str) -> str:
    """Return the text under these keys of a JSON file; empty when the file or a key is absent."""
    try:
        with open(path, "rb") as file:
            value: Any = json.loads(file.read().strip() or b"{}")
        for key in keys:
            value = (value or {}).get(key)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}; mend it, or set DOCKER_HOST") from None
    return str(value or "")
