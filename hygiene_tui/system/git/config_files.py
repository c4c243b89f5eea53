"""Read one of git's configuration files as git would, without its includes and without starting git."""

import configparser
import io
from collections.abc import Mapping
from functools import lru_cache

from hygiene_tui.core.errors import cause
from hygiene_tui.system.git.runner import GitError, gitpython
from hygiene_tui.system.host import read_bytes

Settings = Mapping[str, tuple[str, ...]]  # every value of each key, such as `remote.origin.url`


def read_config(git_dir: str) -> Settings:
    """Return the repository's own settings; none if it has no such file. Raises GitError."""
    text = read_bytes(f"{git_dir}/config")
    return _parse(text) if text else {}


def is_true(settings: Settings, key: str) -> bool:
    return settings.get(key, ("",))[-1].lower() in ("true", "yes", "on", "1")


def remote_urls(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Return each remote's addresses, by its name."""
    return {
        key[len("remote.") : -len(".url")]: urls
        for key, urls in settings.items()
        if key.startswith("remote.") and key.endswith(".url")
    }


@lru_cache(maxsize=1024)
def _parse(text: bytes) -> Settings:
    file = io.BytesIO(text.decode(errors="replace").encode())
    file.name = "config"
    parser = gitpython().GitConfigParser(file, merge_includes=False)
    found: dict[str, tuple[str, ...]] = {}
    try:
        for section in parser.sections():
            name, _, subsection = section.partition(" ")
            prefix = name.lower()
            if subsection := subsection.strip().strip('"'):
                prefix += f".{subsection}"
            for option, values in parser.items_all(section):
                key = f"{prefix}.{option.lower()}"
                found[key] = (*found.get(key, ()), *("true" if value is None else value for value in values))
    except (configparser.Error, ValueError) as error:
        raise GitError(f"its git settings cannot be read: {cause(error)}") from None
    return found
