PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint config/constraints.txt

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' syncer/__init__.py)
IMAGE ?= class-syncer:$(VERSION)
# The first that works: a docker client may have no engine behind it.
ENGINE ?= $(shell for each in docker podman buildah; do $$each info >/dev/null 2>&1 && echo $$each && break; done)

.PHONY: sandbox test lint unit soak e2e bench image manifests release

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
	$(BIN)/pytest tests/unit tests/controllers $(ARGS)

soak: .venv/dev.installed
	$(BIN)/pytest -m soak --numprocesses=2 --dist=worksteal --timeout=3600 $(ARGS)

e2e: .venv/dev.installed
	$(BIN)/pytest tests/e2e -m e2e --capture=no --timeout=3600 $(ARGS)

bench: .venv/dev.installed .venv/bench.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

image:
	$(or $(ENGINE),$(error No working docker, podman or buildah was found)) build \
		--file Dockerfile --tag $(IMAGE) $(if $(BASE),--build-arg BASE=$(BASE)) $(ARGS) .

release: .venv/dev.installed image
	$(BIN)/python -m tests.deploy.release $(ENGINE) $(IMAGE)

manifests: .venv/dev.installed
	$(BIN)/python -m tests.deploy.settings_schema
	$(BIN)/python -m tests.deploy.status_crd
	$(BIN)/python -m tests.deploy.chart

.venv/%.installed: pyproject.toml config/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[$*]'
	touch $@
