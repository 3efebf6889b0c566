PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test demo docs benchmark

test: $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

demo: $(VENV)/.extra-plot
	$(BIN)/python docs/examples/demo.py

docs: $(VENV)/.extra-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build

# Parts of one benchmark, as in `make benchmark NAME=quality ARGS="binary --no-peers"`.
NAME ?= quality
benchmark: $(VENV)/.extra-benchmark
	$(BIN)/python benchmarks/$(NAME).py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
