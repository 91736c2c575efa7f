PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: help demo bundle test test-real test-cluster test-thorough check benchmark

help:  ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

demo: .venv/installed  ## Mine an imaginary company's logs and show what was found
	@$(BIN)/lineage-miner demo

bundle: | $(BIN)/pip  ## Build what a cluster needs into dist/, without PySpark and Delta
	PYTHON=$(BIN)/python jobs/bundle.sh

test: .venv/installed-dev  ## Run the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-real: .venv/installed-dev  ## Let real engines and tools judge a small seeded sample
	$(BIN)/pytest --real -m real --durations=10

test-cluster: .venv/installed-dev  ## Test fresh installations, clusters, object storage and the schedules
	$(BIN)/pytest tests/cluster --durations=10

test-thorough: .venv/installed-dev  ## Run the slow tests that `test` leaves out
	$(BIN)/pytest --thorough --real -m thorough

check: .venv/installed-dev  ## Run the formatter's check, the linter, the type checker and the import contracts
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed  ## Time mining against DataHub and the floor on five million generated statements
	$(BIN)/python benchmarks/speed/compare.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=python3.12")'
	@$(PYTHON) -m venv --without-pip .venv
	@$(BIN)/python -m ensurepip --default-pip >/dev/null 2>&1 || $(BIN)/python tools/install_pip.py

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv (PySpark is large: allow a few minutes)"
	@$(INSTALL) --editable .
	@$(INSTALL) --editable '.[java]' || echo "No wheel of a Java runtime was installed: mining needs this machine's own"
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the development tools"
	@$(INSTALL) --editable '.[dev]'
	@touch $@
