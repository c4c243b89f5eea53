"""Small files that map names to times, or to folders."""

from hygiene_tui.store.json_files import JsonFile


def times_file(state: str, name: str) -> JsonFile[dict[str, float]]:
    """Return a file that maps names to the time at which each last happened."""
    return JsonFile(f"{state}/{name}.json", dict[str, float], key="times", empty={})


def compose_file(state: str) -> JsonFile[dict[str, str]]:
    """Return the file that maps each Compose project with a volume to its folder."""
    return JsonFile(f"{state}/compose.json", dict[str, str], key="folders", empty={})
