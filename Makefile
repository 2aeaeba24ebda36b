PYTHON ?= python3
TESTS ?= --numprocesses auto --dist worksteal --nbmake tests notebooks
BIN := .venv/bin
LOWEST := .venv/lowest
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-lowest lint docs notebooks benchmarks

demo: .venv/with-core
	$(BIN)/ddcopt compare cxl-small

test: .venv/with-test
	$(BIN)/pytest $(TESTS)

# The same tests on the lowest versions that pyproject.toml allows.
test-lowest: $(LOWEST)/with-test
	$(LOWEST)/bin/pytest $(TESTS)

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

$(LOWEST)/with-test: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '[a-z0-9-]+(\[[a-z]+\])?>=[0-9a-z.]+' $< | sed -E 's/(\[.*\])?>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable '.[test]'
	@touch $@
