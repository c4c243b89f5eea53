"""Ask a container engine what it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from hygiene_tui.core.containers import Stored
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.model import Form
from hygiene_tui.probes import system

TIMEOUT = 5
_SIZING_TIMEOUT = 20  # the engine walks every volume


@contextmanager
def connection(timeout: int = 0) -> Iterator[Any]:
    """Whatever goes wrong becomes one line."""
    import docker
    from docker.utils import kwargs_from_env

    address = os.environ.get("DOCKER_HOST") or "the default socket"
    try:
        with docker.APIClient(version="auto", timeout=TIMEOUT, **kwargs_from_env()) as client:
            client.timeout = timeout or TIMEOUT
            yield client
    except docker.errors.APIError as error:
        raise HygieneError(f"the container engine refused: {error.explanation or error}") from None
    except (docker.errors.DockerException, OSError, KeyError, TypeError, ValueError) as error:
        fault = "does not answer" if "timed out" in str(error) else "cannot be reached"
        raise HygieneError(
            f"the container engine at {address} {fault}; start it, or set DOCKER_HOST"
        ) from None


def read_stored(sizes: bool = True) -> list[Stored]:
    """Images; and with `sizes`, build cache and volumes too."""

    def read() -> list[Stored]:
        with connection(_SIZING_TIMEOUT if sizes else TIMEOUT) as client:
            users = {_short(each["ImageID"]): each for each in client.containers(all=True)}
            found = [_image(each, users.get(_short(each["Id"]))) for each in client.images()]
            usage = client.df() if sizes else {}
            return [
                *found,
                *map(_cache, usage.get("BuildCache") or ()),
                *map(_volume, usage.get("Volumes") or ()),
            ]

    try:
        return system.in_time(read, "containers", TIMEOUT + _SIZING_TIMEOUT)
    except TimeoutError:
        raise HygieneError("the container engine does not answer; restart it") from None


def storage_folder() -> str | None:
    with connection() as client:
        folder = client.info().get("DockerRootDir")
    return folder if folder and os.path.exists(folder) else None


def _short(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]


def _image(image: dict[str, Any], container: dict[str, Any] | None) -> Stored:
    tags = tuple(sorted(tag for tag in image.get("RepoTags") or () if not tag.startswith("<none>")))
    # Podman gives a digest to every image, and calls those made here localhost/...
    sources = {digest.partition("@")[0] for digest in image.get("RepoDigests") or ()}
    pullable = any(tag.rpartition(":")[0] in sources and not tag.startswith("localhost/") for tag in tags)
    user = (
        f"the container {(container.get('Names') or [container['Id']])[0].lstrip('/')}" if container else ""
    )
    return Stored(
        Form.IMAGE, _short(image["Id"]), image["Size"], tags, user, can_be_pulled=pullable or not tags
    )


def _cache(record: dict[str, Any]) -> Stored:
    used = datetime.fromisoformat(record.get("LastUsedAt") or record["CreatedAt"]).timestamp()
    return Stored(
        Form.BUILD_CACHE, record["ID"], record["Size"], (), "a build" if record.get("InUse") else "", used
    )


def _volume(volume: dict[str, Any]) -> Stored:
    return Stored(Form.VOLUME, volume["Name"], max(0, (volume.get("UsageData") or {}).get("Size", 0)))
