PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python

.PHONY: demo test lint test-wheel

demo: .venv/installed-base
	$(BIN)/qdrant-lir ingest examples/field-notes.jsonl --index .venv/demo-index
	$(BIN)/qdrant-lir search "why does cutting onions make my eyes water" --index .venv/demo-index --limit 3 --explain

# Tests start hundreds of processes, which would each compile the package if bytecode is not saved.
test: .venv/installed
	$(BIN)/python -m compileall -q qdrant_lir experiments
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-wheel: $(BIN)/uv
	UV="$(CURDIR)/$(BIN)/uv" PYTHON="$(PYTHON)" .ci/test-wheel

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed-base: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	touch $@
