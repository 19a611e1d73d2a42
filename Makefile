PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench lint

demo: .venv/core.stamp
	$(BIN)/python examples/digits/demo.py

test: .venv/dev.stamp
	$(BIN)/python -m pytest -n auto

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
