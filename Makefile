PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench lint bytecode

demo: .venv/core.stamp bytecode
	$(BIN)/python examples/digits/demo.py

test: .venv/dev.stamp bytecode
	$(BIN)/python -m pytest -n auto

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

# An editable install compiles none, and the commands take twice as long to start where Python may not write it.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q api backends dialects frontends passes quantir tools

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
