PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint docs

demo: .venv/ready
	$(BIN)/ledger demo

test: .venv/ready
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

quick: .venv/ready
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/python docs/reference.py

# Dependency groups need pip 25.1. An environment that uv made has no pip at all.
.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 13) else "rollout-ledger needs Python 3.11 to 3.13. Name one, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[inspect]' --group dev
	touch $@
