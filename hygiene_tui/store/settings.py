"""Read and edit the user's configuration file, and the list of paths protected from the dashboard."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hygiene_tui.core.config import toml
from hygiene_tui.core.config.reader import read_config
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.roots import RootKind
from hygiene_tui.store.files import make_folder, write_atomically
from hygiene_tui.store.json_files import JsonFile


def read_bytes(path: str) -> bytes | None:
    """Return the file's bytes, cut just past the size limit, or None when it is absent."""
    try:
        if stat.S_ISFIFO(os.stat(path).st_mode) and not path.startswith(("/dev/", "/proc/")):
            raise UsageError(f"{path} is a pipe; name a file")
        with open(path, "rb") as file:
            return file.read(toml.MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {cause(error)}; check the path and its permissions") from None


def load_config(path: str, env: Mapping[str, str], required: bool) -> Config:
    data = read_bytes(path)
    if data is None and (required or os.path.islink(path)):
        raise UsageError(f"{path} does not exist; check the path, or run `hygiene init`")
    try:
        return read_config(data or b"", os.path.dirname(path), env)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def add_root(path: str, written_as: str, kind: RootKind, env: Mapping[str, str]) -> None:
    import tomlkit

    with _edited(path, env) as document:
        roots = document.setdefault("roots", tomlkit.aot())
        entry = tomlkit.table() if isinstance(roots, tomlkit.items.AoT) else tomlkit.inline_table()
        entry.update({"path": written_as, "kind": str(kind)})
        roots.append(entry)


def written_in(path: str, table: str) -> set[str]:
    """Return the keys that the file sets in one table. The file must be a valid configuration, or absent."""
    return set(toml.load(read_bytes(path) or b"").get(table, ()))


def add_settings(path: str, table: str, values: Mapping[str, object], env: Mapping[str, str]) -> None:
    """A key that the table has already keeps its value."""
    with _edited(path, env) as document:
        for key, value in values.items():
            document.setdefault(table, {}).setdefault(key, value)


@contextmanager
def _edited(path: str, env: Mapping[str, str]) -> Iterator[Any]:
    """Yield the configuration to change, and write it with its comments and layout."""
    import tomlkit

    load_config(path, env, required=False)
    document = tomlkit.parse(toml.decode(read_bytes(path) or b"version = 1\n"))
    yield document
    text = tomlkit.dumps(document)
    read_config(text.encode(errors="surrogateescape"), os.path.dirname(path), env)
    try:
        make_folder(os.path.dirname(path))
        write_atomically(path, text, durable=True)
    except OSError as error:
        raise HygieneError(f"cannot write {path}: {cause(error)}") from None


def protected_file(config_folder: str) -> JsonFile[tuple[str, ...]]:
    """Return the list of protected paths. It is precious: an empty list in its place would let them go."""
    return JsonFile(f"{config_folder}/protected.json", tuple[str, ...], key="paths", empty=(), precious=True)
