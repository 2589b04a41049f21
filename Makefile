PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode

.PHONY: demo install lint lock test

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) --requirement requirements.lock --editable .
	touch $@

demo: install
	$(BIN)/dre run

# mypy ignores the package mapping of pyproject.toml, so links stand in for it.
lint: install
	for part in cli flows tasks; do ln -sfn ../$$part dre/$$part; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra dask --group dev --output-file requirements.lock pyproject.toml
