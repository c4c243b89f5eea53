"""Recipes as JSON, for the journal and for shelves."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from hygiene_tui.core.saving import Recipe


def encode_recipes(recipes: Iterable[Recipe]) -> list[dict[str, Any]]:
    return [asdict(recipe) for recipe in recipes]


def decode_recipes(rows: Iterable[dict[str, Any]]) -> tuple[Recipe, ...]:
    """Raises one of `files.DAMAGE`."""
    return tuple(map(_decode, rows))


def _decode(row: dict[str, Any]) -> Recipe:
    if not (row["path"].startswith("/") and row["folder"].startswith("/") and all(row["commands"])):
        raise ValueError("not a recipe")
    return Recipe(
        path=row["path"],
        folder=row["folder"],
        commands=tuple(tuple(map(str, command)) for command in row["commands"]),
        records=tuple(map(str, row["records"])),
        inputs=tuple(map(str, row["inputs"])),
        fallback=tuple(tuple(map(str, command)) for command in row["fallback"]),
        is_empty=bool(row["is_empty"]),
    )
