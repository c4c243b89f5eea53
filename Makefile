# The first of these that is new enough makes .venv. Apple's python3 is not. PYTHON=PATH names another.
PYTHONS := python3 python3.15 python3.14 python3.13 python3.12 python3.11 \
	/opt/homebrew/bin/python3 /usr/local/bin/python3
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
BIN := .venv/bin
PYTEST := $(BIN)/pytest

.PHONY: venv run test quick lint screenshots bench

run: .venv/run.ok
	$(BIN)/hygiene $(ARGS)

test: .venv/dev.ok
	$(BIN)/pytest -n 2 $(ARGS)

# The policy, the stored formats, the hazards that need no install, and the screens.
QUICK := tests/test_architecture.py tests/core/test_policy.py tests/core/test_selection.py \
	tests/store/test_formats.py tests/store/test_old_shelves.py tests/cli tests/engine/test_roots.py \
	tests/kinds/files/test_subtle_hazards.py tests/kinds/caches/test_cache_policy.py tests/kinds/clones \
	tests/kinds/worktrees/test_worktree_layouts.py tests/proof/test_the_rest.py tests/system/test_git_runner.py \
	tests/features/restore/test_restoring.py tests/core/test_process_policy.py tests/harness/handoff/test_new_findings.py \
	tests/harness/hooks/test_hook_install.py tests/tui/test_pictures.py tests/tui/test_start.py

quick: .venv/dev.ok
	$(PYTEST) -n 2 $(QUICK) $(ARGS)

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

# Before an install, a .venv that is too old or half made is made again.
venv:
	@if [ -x $(BIN)/pip ] && $(BIN)/python $(IS_NEW_ENOUGH); then exit 0; fi; \
	for python in $(if $(PYTHON),"$(PYTHON)",$(PYTHONS)); do \
		"$$python" $(IS_NEW_ENOUGH) || continue; \
		echo "$$python -m venv --clear .venv"; \
		"$$python" -m venv --clear .venv && exit 0; \
		rm -rf .venv; \
	done; \
	echo "hygiene needs Python 3.11 or later, with its venv module. Run \`brew install python\` on a Mac," \
		"or \`apt install python3-venv\` on Debian; or name one: make run PYTHON=/path/to/python3" >&2; \
	exit 1

.venv/run.ok: pyproject.toml
	@$(MAKE) --no-print-directory venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev.ok: pyproject.toml
	@$(MAKE) --no-print-directory venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/run.ok
