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

# One benchmark by its file's name, as in `make benchmark NAME=quality`.
NAME ?= calls
benchmark: $(VENV)/.extra-benchmark
	$(BIN)/python -m benchmarks.$(NAME) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
