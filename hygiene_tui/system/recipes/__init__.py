"""Read a recipe from a scratch folder before it goes: the commands that install or build it again."""
