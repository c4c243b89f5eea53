"""The dashboard's colours: one accent, with red and amber kept for trouble."""

from pathlib import Path

from textual.theme import Theme

DARK = Theme(
    "hygiene-dark",
    primary="#7aa2f7",
    accent="#7aa2f7",
    success="#8fce8a",
    warning="#e8b45f",
    error="#f7768e",
    foreground="#d0d6ea",
    background="#14161f",
    surface="#1b1e2b",
    panel="#262b3d",
)
LIGHT = Theme(
    "hygiene-light",
    primary="#2a5bc7",
    accent="#2a5bc7",
    success="#1d7436",
    warning="#965a00",
    error="#c0233c",
    foreground="#1f2430",
    background="#fafaf7",
    surface="#f0f0ec",
    panel="#e0e3ea",
    dark=False,
)


def stylesheets() -> list[Path]:
    """A wheel carries `styles` inside the package; a checkout has it beside."""
    package = Path(__file__).parent.parent
    folder = package / "styles" if (package / "styles").is_dir() else package.parent / "styles"
    return sorted(folder.glob("*.tcss"))
