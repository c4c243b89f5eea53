PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test quick lint screenshots bench

run: .venv/run.ok
	$(BIN)/hygiene $(ARGS)

test: .venv/dev.ok
	$(BIN)/pytest -n 2 $(ARGS)

# The policy, the stored formats, the hazards that need no install, and the screens.
QUICK := tests/test_architecture.py tests/core/test_policy.py tests/core/test_selection.py \
	tests/store/test_formats.py tests/store/test_old_shelves.py tests/cli tests/engine/test_roots.py \
	tests/kinds/files/test_subtle_hazards.py tests/kinds/caches/test_cache_policy.py tests/kinds/clones \
	tests/kinds/worktrees/test_worktree_layouts.py tests/proof/test_the_rest.py tests/system/test_git_runner.py \
	tests/features/restore/test_restoring.py tests/core/test_process_policy.py tests/features/handoff/test_litter.py \
	tests/features/hooks/test_hook_install.py tests/tui/test_pictures.py

quick: .venv/dev.ok
	$(BIN)/pytest -n 2 $(QUICK) $(ARGS)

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
