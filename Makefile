PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint screenshots bench

run: .venv/run.ok
	$(BIN)/hygiene $(ARGS)

test: .venv/dev.ok
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/dev.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict --platform darwin
	$(BIN)/lint-imports

screenshots: .venv/dev.ok
	$(BIN)/python tests/screenshots.py screenshots

bench: .venv/dev.ok
	$(BIN)/python tests/bench/run.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/run.ok: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev.ok: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/run.ok
