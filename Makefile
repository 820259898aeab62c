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

# OpenTimelineIO has no wheel for this Python, so pip compiles it. The first flag makes it find the
# right Python. The others skip optimising, which the tests do not need.
export CMAKE_ARGS ?= -DPYBIND11_FINDPYTHON=ON -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/.run
