PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test paddle bench lint bytecode

demo: .venv/core.stamp bytecode
	$(BIN)/python examples/digits/demo.py

test: .venv/dev.stamp bytecode
	$(BIN)/python -m pytest -n auto

# The tests check against real Paddle if it is there. Its builds end at Python 3.13, so it has its own environment.
paddle: .venv/paddle/stamp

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

.venv/paddle/stamp: | $(BIN)/python
	PYENV_VERSION=3.13 python3.13 -m venv .venv/paddle
	.venv/paddle/bin/python -m pip install --quiet 'paddlepaddle~=3.3.1'
	touch $@

.venv/core.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
