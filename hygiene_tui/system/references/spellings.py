"""The ways in which text spells a path. Pure: only the disk can tell which reading is meant."""

import re
from collections.abc import Iterator
from itertools import islice

Readings = tuple[str, ...]  # of one place in a text, each longer than the last, as a name may hold spaces

_MOST_PLACES, _MOST_READINGS, _LONGEST = 5000, 12, 1024
_NOT_A_USE = re.compile(
    r"\s*(?:#(?!!)|;|// |[^=/]*(?i:recent|history)[^=/]*=)"
)  # a comment, or a recent list
_ESCAPE = re.compile(r"\\([ /()'&])|\\x20")
_INNER_QUOTE = re.compile(r"""(?<=[\w})])["'](?=/)|(?<=/)["'](?=[\w.])""")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}|\$(\w+)|(%h|(?<![\w/.])~(?=/))")
_ASSIGNMENT = re.compile(r"""\s*(?:export |local |readonly )?(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s;]*))""")
_AFTER_COMMAND = re.compile(r"(?<=[)}`])(?=/)")
# It may follow the letter of an option, or the signs with which systemd begins a command.
_START = re.compile(r"(?<![\w./@+-])(?:[-@+]+\w?(?=/))?([\w.@+-]*/)(?!/)")
_END = re.compile(r"""[\s"'`:;,()<>|&=\]{}$*?\\#\[\0]|$""")


def spellings(text: str, home: str) -> tuple[Readings, ...]:
    """Return what may be paths, absolute or relative. Variables that the text itself sets are expanded."""
    return tuple(islice(dict.fromkeys(_spellings(text, home)), _MOST_PLACES))


def _spellings(text: str, home: str) -> Iterator[Readings]:
    known = dict.fromkeys(("HOME", "userHome", "%h", "~"), home)

    def value(variable: re.Match[str]) -> str:
        # An unknown folder is most often the project, or the script's own.
        unknown = "." if variable.string.startswith("/", variable.end()) else variable[0]
        return known.get(variable[1] or variable[2] or variable[3], unknown)

    for written in text.split("\n"):
        if ("/" not in written and "$" not in written) or _NOT_A_USE.match(written):
            continue
        plain = _ESCAPE.sub(lambda escape: escape[1] or " ", written.replace("file://", " "))
        line = _AFTER_COMMAND.sub(" .", _VARIABLE.sub(value, _INNER_QUOTE.sub("", plain)))
        if (assigned := _ASSIGNMENT.match(line)) and assigned[1] not in ("HOME", "PATH"):
            content = assigned[2] or assigned[3] or assigned[4] or ""
            if content.startswith("/"):
                known[assigned[1]] = content[:_LONGEST]
        for start in _START.finditer(line):
            rest = line[start.start(1) : start.start(1) + _LONGEST]
            yield tuple(rest[: end.start()] for end in islice(_END.finditer(rest), _MOST_READINGS))
