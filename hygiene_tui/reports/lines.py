"""Lines of text whose parts carry a tone. A command prints them plain, and the dashboard colours them."""

from collections.abc import Iterable

Span = tuple[str, str]  # text, and its tone
Line = list[Span]

# styles/tones.tcss says what each tone looks like.
PLAIN, DIM, FAINT, STRONG, ACCENT = "plain", "dim", "faint", "strong", "accent"
OK, WARN, BAD = "ok", "warn", "bad"
OK_BADGE, WARN_BADGE, BAD_BADGE = "ok-badge", "warn-badge", "bad-badge"
FOLDERS = "folders"  # dim, and the first part of a path to be shortened
TONES = (PLAIN, DIM, FOLDERS, STRONG, ACCENT, OK, WARN, BAD, FAINT, OK_BADGE, WARN_BADGE, BAD_BADGE)

_STATES_BY_TONE = {
    OK: ("ok", "purge", "deleted", "pass", "running", "clean", "merged", "restored", "emptied"),
    WARN: ("low", "review", "skipped", "unchecked", "unknown", "warning", "suspected", "kept", "paused"),
    BAD: ("critical", "failed", "interrupted", "fail", "error", "abandoned", "crashed"),
}
_TONE_OF_STATE = {state: tone for tone, states in _STATES_BY_TONE.items() for state in states}


def tone_of(state: str, otherwise: str = DIM) -> str:
    """Return the tone of a level, a verdict, an outcome or a check's result."""
    return _TONE_OF_STATE.get(state.lower(), otherwise)


def state_span(state: str, otherwise: str = DIM) -> Span:
    return state, tone_of(state, otherwise)


def plain(text: str) -> Line:
    return [(text, PLAIN)]


def text_of(line: Line) -> str:
    """Return the line without its tones."""
    return "".join(text for text, _ in line)


def joined(spans: Iterable[Span], between: str = " · ") -> Line:
    """Return the spans that have text, with a dim separator between them."""
    line: Line = []
    for text, tone in spans:
        if text and line:
            line.append((between, DIM))
        if text:
            line.append((text, tone))
    return line


def fields(pairs: Iterable[tuple[str, str]]) -> list[Line]:
    """Return a line for each label and its value."""
    return [[(f"{label:<10}", DIM), (value, PLAIN)] for label, value in pairs]


def join_present(between: str, *parts: str) -> str:
    """Join the parts that are not empty."""
    return between.join(part for part in parts if part)
