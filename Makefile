PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench lock

demo: .venv/.run
	$(BIN)/cliptrace demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# make bench DATA=folder/to/build/in OPTIONS="--tracks audio --seed 3"
DATA ?= benchmark-data
bench: .venv/.run
	$(BIN)/python benchmarks/run.py "$(DATA)" $(OPTIONS)

lock: .venv/.dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The locked versions are those tested on Python 3.11. Other versions take the newest that fit.
LOCKED = $$($(BIN)/python -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 12)))")

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet $(LOCKED) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet $(LOCKED) --editable ".[dev]"
	touch $@ .venv/.run
