"""What names say about a program's versions: which belong together, their order, and where none may go."""

import re
from typing import NamedTuple

from hygiene_tui.core.rules.locations import PROGRAM_FOLDERS, SOURCE_FOLDERS

_VERSION = re.compile(r"(?P<program>.*?[-_@]|)v?(?P<number>\d{1,9}(?:\.\d{1,9})+)(?P<rest>[-+_.].+)?")
_BUILD = re.compile(r"(?<![^-+_.])(?:(alpha|beta|rc|)(\d{1,9})|(?=[a-f]*\d)[0-9a-f]{7,})(?![^-+_.])")
_FIRST_YEAR = 1990

# Projects pin these, so each version is meant to be there.
_PINNED = (
    r"node(?:js)?|deno|bun|npm|pnpm|yarn|corepack|python|ruby|perl|php|go|java|jdks?|julia|dotnet|swift|zig"
    r"|rust|lua|erlang|elixir|dart|flutter|gradle|maven|bazel|terraform|electron|ghc|cuda"
)
_MANAGERS = (
    r"\w*(?:env|vm)|fnm|asdf|mise|volta|sdkman|proto|(?:rust|ghc|julia)up|\w*conda\d?|toolchains|sdks?"
)
_STORES = r"node_modules|site-packages|registry|repository|store|gems|trash"
_KEPT_ON_PURPOSE = r".*(?:backup|snapshot|archive).*|data(?:sets?)?|models?|projects?|workspaces?|memory"
_KEEPS_EVERY_VERSION = re.compile("|".join((_PINNED, _MANAGERS, _STORES, _KEPT_ON_PURPOSE)))
_OF_OTHERS = (PROGRAM_FOLDERS | SOURCE_FOLDERS) - {"versions", "pkg", "lib"}

_POINTER = re.compile(
    r"(?:.*[-_.])?(?:current|latest|active|default|stable|pinned|version|channel|install(?:ed)?"
    r"|config|settings|manifest)(?:[-_.].*)?",
    re.IGNORECASE,
)


class Version(NamedTuple):
    family: tuple[str, str]  # the rest of its name: the program, and the platform or channel
    order: tuple[int, ...]
    number: str

    @property
    def may_be_a_date(self) -> bool:
        return self.order[0] >= _FIRST_YEAR


def version_in(name: str) -> Version | None:
    """Read a name such as `1.0.5`, `v2.3.1` or `tool-1.2.3-linux-x64`. A lone number is no version."""
    if name.startswith(".") or not (found := _VERSION.fullmatch(name)):
        return None
    rest = found["rest"] or ""
    builds = [number for _, number in _BUILD.findall(rest) if number and len(number) < 7]
    order = tuple(map(int, (*found["number"].split("."), *builds)))
    channel = _BUILD.sub(r"\1", rest).strip("-+_.")
    return Version((found["program"], channel), order, found["number"])


def keeps_every_version(folder: str) -> bool:
    """Whether the name is that of a version manager, a package store, plugins, documents or backups."""
    name = folder.lstrip(".").lower()
    return name in _OF_OTHERS or bool(_KEEPS_EVERY_VERSION.fullmatch(name))


def is_named_after(tool: str, name: str) -> bool:
    """Whether a program or a package, such as `acme-1.2` or `@corp/acme-cli`, has the tool's name."""
    stem = re.sub(r"-(?:cli|code|agent|app|server)$", "", tool.lstrip(".").lower())
    return bool(re.search(rf"(?:^@?|/){re.escape(stem)}(?:$|[-_/@]|\.(?:exe|appimage)$)", name.lower()))


def is_script(name: str) -> bool:
    """Whether a person may have written it, and numbered it by hand."""
    return name.endswith((".sh", ".bash", ".zsh", ".py", ".rb", ".pl", ".js", ".mjs", ".ts"))


def may_be_a_pointer(name: str) -> bool:
    """Whether a file of that name may say which version is in use."""
    return bool(_POINTER.fullmatch(name))


def mentions(text: str, name: str) -> bool:
    """Whether the text has the version of that name. `1.0.5` is not in `1.0.51`."""
    version = version_in(name)
    return bool(
        re.search(rf"(?<!\d)(?<!\d\.){re.escape(version.number if version else name)}(?!\.?\d)", text)
    )
