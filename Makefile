PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs notebooks benchmarks

demo: .venv/with-core
	$(BIN)/ddcopt compare cxl-small

test: .venv/with-test
	$(BIN)/pytest --numprocesses auto --dist worksteal --nbmake tests notebooks

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

notebooks: .venv/with-notebooks
	$(BIN)/jupyter lab notebooks

benchmarks: .venv/with-benchmarks
	$(BIN)/python benchmarks/solvers.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@
