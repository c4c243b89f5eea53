"""Have a container engine remove things. Never by force, which would take an image's containers too."""

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.steps import RemoveBuildCache, RemoveImage
from hygiene_tui.system.container_engine import connection

_TIMEOUT = 600
_RECORDS_AT_ONCE = 200  # their ids travel in the request's address


def remove_image(step: RemoveImage) -> None:
    """Raises HygieneError if the image stays."""
    from docker.errors import APIError

    with connection(_TIMEOUT) as client:
        # The engine's own pruning would also take a parent that is protected.
        for name in step.names:
            client.remove_image(name, force=False, noprune=True)
        for parent in step.parents:
            try:
                # By id, even an unforced removal takes an image that has just been given a tag.
                if client.inspect_image(parent).get("RepoTags"):
                    break
                client.remove_image(parent, force=False, noprune=True)
            except APIError:  # another image is built on it, and so on the rest
                break


def remove_build_cache(step: RemoveBuildCache) -> None:
    """Raises HygieneError if any record stays."""
    kept = set(step.ids)
    with connection(_TIMEOUT) as client:
        for start in range(0, len(step.ids), _RECORDS_AT_ONCE):
            # The filter takes a single value, which is a regular expression.
            pattern = f"^({'|'.join(step.ids[start : start + _RECORDS_AT_ONCE])})$"
            kept -= set(client.prune_builds(filters={"id": pattern}, all=True).get("CachesDeleted") or ())
    if kept:
        raise HygieneError(
            f"the engine kept {len(kept):,} of {words.count(len(step.ids), 'record')}:"
            " a build or other build cache needs them"
        )
