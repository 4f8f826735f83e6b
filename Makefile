PYTHON ?= python3
VENV ?= .venv
# The editable install recompiles on import, and needs ninja and Cython on PATH for that.
export PATH := $(abspath $(VENV))/bin:$(PATH)
BIN := $(VENV)/bin

.PHONY: demo test lint setup

demo: setup
	$(BIN)/cuewise demo

test: setup
	$(BIN)/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude '*.md' .
	$(BIN)/cython-lint _ext/*.pyx _ext/*.pxd
	$(BIN)/mypy

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q meson-python meson ninja cython scipy
	$(BIN)/pip install -q --no-build-isolation --editable '.[test,lint]'
	touch $@
