"""Ask a container engine what it holds."""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.containers import EngineObject, ObjectType
from hygiene_tui.system import host

TIMEOUT = 5
_SIZING_TIMEOUT = 20  # the engine walks every volume
_USAGE_BY_TYPE, _RECORDS_PULLS = (1, 52), (1, 53)  # API versions
_CLASSIC_DRIVERS = ("overlay2", "overlay", "fuse-overlayfs", "btrfs", "zfs", "vfs", "aufs", "devicemapper")
_PULLS_FRESH_FOR = 600

# A purge lists all images again before each removal, and must not inspect every one each time.
_pulls: dict[tuple[str | None, str], tuple[float, tuple[str, ...]]] = {}


@contextmanager
def connection(timeout: int = 0) -> Iterator[Any]:
    """Yield a client. Any failure, also inside the block, is raised as a one-line HygieneError."""
    import docker
    from docker.utils import kwargs_from_env

    address = engine_address()
    try:
        # The TLS variables go with DOCKER_HOST, and a context's socket needs none.
        options = kwargs_from_env() if os.environ.get("DOCKER_HOST") else {"base_url": address}
        with docker.APIClient(version="auto", timeout=TIMEOUT, **options) as client:
            client.timeout = timeout or TIMEOUT
            yield client
    except docker.errors.APIError as error:
        raise HygieneError(f"the container engine refused: {error.explanation or error}") from None
    except (docker.errors.DockerException, OSError, KeyError, TypeError, ValueError) as error:
        fault = "does not answer" if "timed out" in str(error) else "cannot be reached"
        raise HygieneError(
            f"the container engine at {address or 'the default socket'} {fault}; start it, or set DOCKER_HOST"
        ) from None


def read_objects(sizes: bool = True) -> list[EngineObject]:
    """Return the images; with `sizes`, also the build cache and the volumes."""

    def read() -> list[EngineObject]:
        with connection(_SIZING_TIMEOUT if sizes else TIMEOUT) as client:
            return _images(client) + (_cache_and_volumes(client) if sizes else [])

    try:
        return host.in_time(read, "containers", TIMEOUT + _SIZING_TIMEOUT)
    except TimeoutError:
        raise HygieneError("the container engine does not answer; restart it") from None


def storage_folder() -> str | None:
    """Return where the engine keeps its data, if that is on this machine."""
    with connection() as client:
        folder = client.info().get("DockerRootDir")
    return folder if folder and os.path.exists(folder) else None


def _short(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]


def _tags(image: dict[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(tag for tag in image.get("RepoTags") or () if not tag.startswith("<none>")))


def _images(client: Any) -> list[EngineObject]:
    users = {_short(each["ImageID"]): each for each in client.containers(all=True)}
    images = client.images()
    sources = _proven_sources(client, [image for image in images if _tags(image)])
    return [_image(each, users.get(_short(each["Id"])), sources.get(each["Id"], ())) for each in images]


def _image(image: dict[str, Any], container: dict[str, Any] | None, sources: tuple[str, ...]) -> EngineObject:
    user = (
        f"the container {(container.get('Names') or [container['Id']])[0].lstrip('/')}" if container else ""
    )
    return EngineObject(
        ObjectType.IMAGE, _short(image["Id"]), image["Size"], _tags(image), user, sources=sources
    )


def _proven_sources(client: Any, images: list[dict[str, Any]]) -> dict[str, tuple[str, ...]]:
    """Return, by image id, the repositories that the engine knows it to have been in."""
    if images and _has_classic_store(client):
        return {
            image["Id"]: tuple(digest.partition("@")[0] for digest in image.get("RepoDigests") or ())
            for image in images
        }
    if _speaks(client, _RECORDS_PULLS):
        return {image["Id"]: _pulled_from(client, image["Id"]) for image in images}
    return {}


def _has_classic_store(client: Any) -> bool:
    """Whether it is Docker with its classic store, where a digest proves a pull or a push.

    Podman and the containerd store give a digest to any build.
    """
    is_docker = any(part["Name"] == "Engine" for part in client.version().get("Components") or ())
    info = client.info()
    status = dict(info.get("DriverStatus") or ())
    return is_docker and info.get("Driver") in _CLASSIC_DRIVERS and "driver-type" not in status


def _pulled_from(client: Any, image_id: str) -> tuple[str, ...]:
    from docker.errors import APIError

    key = (engine_address(), image_id)
    asked, sources = _pulls.get(key, (-math.inf, ()))
    if time.monotonic() - asked > _PULLS_FRESH_FOR:
        try:
            identity = client.inspect_image(image_id).get("Identity") or {}
        except APIError:  # removed since the listing
            return ()
        sources = tuple(pull.get("Repository", "") for pull in identity.get("Pull") or ())
        _pulls[key] = (time.monotonic(), sources)
    return sources


def _cache_and_volumes(client: Any) -> list[EngineObject]:
    if _speaks(client, _USAGE_BY_TYPE):
        # The library's `df` cannot ask for `verbose`, without which these engines give only totals.
        answer = client.get(
            f"{client.base_url}/v{client.api_version}/system/df",
            params={"verbose": "1", "type": ["build-cache", "volume"]},
            timeout=client.timeout,
        )
        if not answer.ok:
            raise HygieneError(f"the container engine refused to give its sizes: {answer.text.strip()[:200]}")
        usage = answer.json()
    else:
        usage = client.df()
    return [
        *map(_cache, _listed(usage, "BuildCache", "BuildCacheUsage")),
        # Docker's changelog has the plural, and its code the singular.
        *map(_volume, _listed(usage, "Volumes", "VolumeUsage", "VolumesUsage")),
    ]


def _listed(usage: dict[str, Any], old_field: str, *new_fields: str) -> list[dict[str, Any]]:
    lists = (*((usage.get(field) or {}).get("Items") for field in new_fields), usage.get(old_field))
    return next(filter(None, lists), [])


def _speaks(client: Any, api_version: tuple[int, int]) -> bool:
    return tuple(map(int, client.api_version.split("."))) >= api_version


def _cache(record: dict[str, Any]) -> EngineObject:
    used = datetime.fromisoformat(record.get("LastUsedAt") or record["CreatedAt"]).timestamp()
    return EngineObject(
        type=ObjectType.BUILD_CACHE,
        id=record["ID"],
        size=record["Size"],
        names=(),
        user="a build" if record.get("InUse") else "",
        last_used=used,
    )


def _volume(volume: dict[str, Any]) -> EngineObject:
    return EngineObject(
        ObjectType.VOLUME, volume["Name"], max(0, (volume.get("UsageData") or {}).get("Size", 0))
    )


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
