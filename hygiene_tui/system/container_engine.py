"""Ask Docker or Podman, through its API, for its images, build cache and volumes."""

import hashlib
import json
import math
import os
import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.containers import EngineContents, EngineObject, Layer, ObjectType, repository_of
from hygiene_tui.system import host

TIMEOUT = 5
_SIZING_TIMEOUT = 20  # the engine walks every volume
# The API versions that first do these.
_USAGE_BY_TYPE = (1, 52)
_RECORDS_PULLS = (1, 53)
_CLASSIC_DRIVERS = ("overlay2", "overlay", "fuse-overlayfs", "btrfs", "zfs", "vfs", "aufs", "devicemapper")
_PULLS_FRESH_FOR = 600
_DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_PROJECT = "com.docker.compose.project"
_PROJECT_FOLDER = "com.docker.compose.project.working_dir"
_INSTRUCTION = re.compile(r"#\(nop\) (?!ADD file:\w+ in /$)")  # but not the one that `podman import` writes

_Json = dict[str, Any]

# A purge lists all images again before each removal, and must not inspect every one each time.
_pulls: dict[tuple[str | None, str], tuple[float, tuple[str, ...]]] = {}
_layers: dict[tuple[str, int], tuple[Layer, ...]] = {}  # by an image's id and size; they never change
_built: dict[str, bool] = {}  # by an image's id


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


def is_listening() -> bool:
    """Whether the engine is a socket on this machine that takes a connection. Nothing is imported or sent."""
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(TIMEOUT)
            return bool(path := _socket_path()) and probe.connect_ex(path) == 0
    except (HygieneError, OSError):
        return False


def _socket_path() -> str:
    """Return the path of the engine's socket; empty if it is reached in another way."""
    scheme, _, path = (engine_address() or _DEFAULT_ADDRESS).partition("://")
    return f"/{path.lstrip('/')}" if scheme in ("unix", "http+unix") else ""


def read_contents(sizes: bool = True) -> EngineContents:
    """Return the images; with `sizes`, also their layers, the build cache and the volumes."""

    def read() -> EngineContents:
        with connection(_SIZING_TIMEOUT if sizes else TIMEOUT) as client:
            info, containers = client.info(), client.containers(all=True)
            objects = _images(client, info, containers, sizes)
            if sizes:
                objects += _cache_and_volumes(client, containers)
            folders = {
                _label(container, _PROJECT): _label(container, _PROJECT_FOLDER) for container in containers
            }
            known = {project: folder for project, folder in folders.items() if folder}
            return EngineContents(tuple(objects), known, _storage(info), is_local=bool(_socket_path()))

    try:
        return host.call_with_timeout(read, "containers", TIMEOUT + _SIZING_TIMEOUT)
    except TimeoutError:
        raise HygieneError("the container engine does not answer; restart it") from None


def _storage(info: _Json) -> str:
    """Return where the engine keeps its data, if that is on this machine."""
    folder, kernel = str(info.get("DockerRootDir") or ""), os.uname().release
    if info.get("KernelVersion", kernel) != kernel:  # a folder of that name here is another engine's
        return ""
    try:
        os.stat(folder)
    except OSError as error:
        return folder if isinstance(error, PermissionError) else ""
    return folder


def _short(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]


def _label(labelled: _Json, name: str) -> str:
    return str((labelled.get("Labels") or {}).get(name) or "")


def _in_words(containers: Sequence[_Json]) -> str:
    names = sorted((container.get("Names") or [container["Id"]])[0].lstrip("/") for container in containers)
    if not names:
        return ""
    noun = "container" if len(names) == 1 else "containers"
    return f"the {noun} {words.some(names)}"


def _references(image: _Json, field: str) -> list[str]:
    return sorted(name for name in image.get(field) or () if not name.startswith("<none>"))


def _names(image: _Json) -> tuple[str, ...]:
    """Return its tags, and each digest that would still name it once those have gone."""
    tags = _references(image, "RepoTags")
    tagged = set(map(repository_of, tags))
    digests = _references(image, "RepoDigests")
    return (*tags, *(digest for digest in digests if repository_of(digest) not in tagged))


def _images(client: Any, info: _Json, containers: Sequence[_Json], sizes: bool) -> list[EngineObject]:
    images = client.images(all=True)
    sources = _proven_sources(client, info, [image for image in images if _names(image)])
    parents = {image.get("ParentId") for image in images}
    # A nameless parent's layers are its child's.
    sized = {image["Id"] for image in images if sizes and (_names(image) or image["Id"] not in parents)}
    return [
        EngineObject(
            type=ObjectType.IMAGE,
            id=_short(image["Id"]),
            size=image["Size"],
            names=_names(image),
            user=_in_words(
                [container for container in containers if _short(container["ImageID"]) == _short(image["Id"])]
            ),
            sources=sources.get(image["Id"], ()),
            parents=(_short(image["ParentId"]),) if image.get("ParentId") else (),
            layers=_layers_of(client, image) if image["Id"] in sized else (),
            may_hold_work=not _names(image) and not _was_built(client, image),
        )
        for image in images
    ]


def _was_built(client: Any, image: _Json) -> bool:
    """Whether a builder made its last step, and not `docker commit` or `docker import`."""
    from docker.errors import APIError

    key, parent = image["Id"], image.get("ParentId")
    if key not in _built:
        try:
            last: _Json = next(iter(client.history(key) or ()), {})
            _built[key] = (
                not last  # both write a step, and builders such as Bazel write none
                or (last.get("Comment") or "").startswith("buildkit.")
                or bool(_INSTRUCTION.search(last.get("CreatedBy") or ""))
                # The old builder's RUN is a commit too, of a container that it made by the parent's full id.
                or (bool(parent) and (client.inspect_image(key).get("Config") or {}).get("Image") == parent)
            )
        except APIError:  # removed since the listing
            return False
    return _built[key]


def _layers_of(client: Any, image: _Json) -> tuple[Layer, ...]:
    """Return the layers that hold bytes. Without them, all of an image counts as its own."""
    from docker.errors import APIError

    key = (image["Id"], image["Size"])
    if key not in _layers:
        try:
            digests = (client.inspect_image(image["Id"]).get("RootFS") or {}).get("Layers") or []
            found = tuple(_layers_in_history(digests, client.history(image["Id"]) if digests else []))
        except APIError:  # removed since the listing
            return ()
        _layers[key] = found if sum(layer.size for layer in found) <= image["Size"] else ()
    return _layers[key]


def _layers_in_history(digests: Sequence[str], history: Sequence[_Json]) -> Iterator[Layer]:
    """Yield a layer for each step of the history that added bytes. Two are one if all below them is."""
    chain, below, is_exact = hashlib.sha256(), iter(digests), True
    for step in reversed(history):
        if not step["Size"]:
            # It may have made an empty layer. Then the digests lag behind, and the time has to tell.
            is_exact = False
            continue
        chain.update(f"{next(below, '')} {step['Size']} {'' if is_exact else step['Created']}".encode())
        yield Layer(int.from_bytes(chain.digest()[:8]), step["Size"], step["Created"])


def _proven_sources(client: Any, info: _Json, images: list[_Json]) -> dict[str, tuple[str, ...]]:
    """Return, by image id, the repositories that the engine knows it to have been in."""
    if images and _has_classic_store(client, info):
        return {image["Id"]: tuple(map(repository_of, _references(image, "RepoDigests"))) for image in images}
    if _speaks(client, _RECORDS_PULLS):
        return {image["Id"]: _pulled_from(client, image["Id"]) for image in images}
    return {}


def _has_classic_store(client: Any, info: _Json) -> bool:
    """Whether it is Docker with its classic store, where a digest proves a pull or a push.

    Podman and the containerd store give a digest to any build.
    """
    is_docker = any(part["Name"] == "Engine" for part in client.version().get("Components") or ())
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


def _cache_and_volumes(client: Any, containers: Sequence[_Json]) -> list[EngineObject]:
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
        *map(_cache_record, _listed(usage, "BuildCache", "BuildCacheUsage")),
        # Docker's changelog has the plural, and its code the singular.
        *(_volume(volume, containers) for volume in _listed(usage, "Volumes", "VolumeUsage", "VolumesUsage")),
    ]


def _listed(usage: _Json, old_field: str, *new_fields: str) -> list[_Json]:
    for field in new_fields:
        if rows := (usage.get(field) or {}).get("Items"):
            return list(rows)
    return list(usage.get(old_field) or ())


def _speaks(client: Any, api_version: tuple[int, int]) -> bool:
    return tuple(map(int, client.api_version.split("."))) >= api_version


def _cache_record(record: _Json) -> EngineObject:
    # `Parent` gave way to a list in API 1.42, whose key Docker spells with a leading space.
    parents = record.get(" Parents") or record.get("Parents") or [record.get("Parent")]
    return EngineObject(
        type=ObjectType.BUILD_CACHE,
        id=record["ID"],
        size=max(0, record["Size"]),
        user="a build" if record.get("InUse") else "",
        last_used=datetime.fromisoformat(record.get("LastUsedAt") or record["CreatedAt"]).timestamp(),
        created=int(datetime.fromisoformat(record["CreatedAt"]).timestamp()),
        parents=tuple(parent for parent in parents if parent),
        is_in_an_image=bool(record.get("Shared")),
    )


def _volume(volume: _Json, containers: Sequence[_Json]) -> EngineObject:
    name, usage = volume["Name"], volume.get("UsageData") or {}
    users = [
        container
        for container in containers
        if any(mount.get("Name") == name for mount in container.get("Mounts") or ())
    ]
    return EngineObject(
        type=ObjectType.VOLUME,
        id=name,
        size=max(0, usage.get("Size", 0)),
        user=_in_words(users),
        project=_label(volume, _PROJECT),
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
        raise HygieneError(f"cannot read {path}: {cause(error)}; fix it, or set DOCKER_HOST") from None
    return str(value or "")
