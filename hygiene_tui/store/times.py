"""Small files that map names to times, or to folders."""

from hygiene_tui.store.files import JsonFile


def times_file(state: str, name: str) -> JsonFile[dict[str, float]]:
    """Return a file that maps names to the time at which each last happened."""
    return JsonFile(
        f"{state}/{name}.json",
        lambda data: {key: float(when) for key, when in data.get("times", {}).items()},
        lambda times: {"times": times},
    )


def compose_file(state: str) -> JsonFile[dict[str, str]]:
    """Return the file that maps each Compose project with a volume to its folder."""
    return JsonFile(
        f"{state}/compose.json",
        lambda data: {name: str(folder) for name, folder in data.get("folders", {}).items()},
        lambda folders: {"folders": folders},
    )
