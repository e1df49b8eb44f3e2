PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# Tests run one process a core, so each keeps to one thread.
PYTEST := PATH="$(abspath $(BIN)):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8

.PHONY: demo test test-full lint install install-dev install-full

demo: install
	$(BIN)/mngs demo

test: install-dev
	$(PYTEST) -m "not full"

test-full: install-full
	$(PYTEST) -m full --dist loadgroup -rs

lint: install-full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev
install-full: $(VENV)/.installed-full

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-full: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev,learned]'
	touch $@ $(VENV)/.installed-dev $(VENV)/.installed
