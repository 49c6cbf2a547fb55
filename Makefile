PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint config/constraints.txt

.PHONY: sandbox test lint unit soak bench manifests

sandbox: .venv/sandbox.installed
	$(BIN)/syncer sandbox $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --durations=10 $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/dev.installed
	$(BIN)/pytest tests/unit $(ARGS)

soak: .venv/dev.installed
	$(BIN)/pytest -m soak --timeout=3600 $(ARGS)

bench: .venv/dev.installed .venv/bench.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

manifests: .venv/dev.installed
	$(BIN)/python -m tests.deploy.settings_schema
	$(BIN)/python -m tests.deploy.chart

.venv/%.installed: pyproject.toml config/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[$*]'
	touch $@
