PYTHON ?= python3
BIN := .venv/bin
# The core, without verifiers, kernels, browsers or kills.
QUICK := tests/test_project.py tests/test_walk.py $(addprefix tests/ledger/, \
	events transcripts audit cli test_api.py html/app/test_guard.py \
	analytics/test_knowledge.py importers/test_tables.py importers/formats/test_harbor.py \
	detectors/test_dataflow.py detectors/test_dataflow_2.py detectors/test_shortcuts.py detectors/test_judge.py)

.PHONY: demo test quick lint docs wheels

demo: .venv/ready
	$(BIN)/ledger demo

test: .venv/ready
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

quick: .venv/ready
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(QUICK)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/python docs/reference.py

# dist/hub holds the folders for `prime env push`, each with a copy of our source so that it builds anywhere.
# setuptools would ship the files that an earlier build left in build/.
wheels:
	rm -rf build dist
	mkdir dist
	cp -R envs/hub dist/hub
	for package in dist/hub/*; do \
		mkdir $$package/source && cp -R pyproject.toml LICENSE ledger migrations modal_runner envs $$package/source && \
		rm -r $$package/source/envs/hub && \
		sed 's|\.\./\.\./light|source/envs/light|' envs/hub/$${package##*/}/pyproject.toml > $$package/pyproject.toml || exit 1; \
	done
	find dist/hub -name __pycache__ -prune -exec rm -r {} +
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist . ./envs/light ./dist/hub/*
	@ls dist/*.whl

# Dependency groups need pip 25.1. An environment that uv made has no pip at all.
# Most modules are never imported, and compiling them all would double the time.
.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11, 5) <= sys.version_info < (3, 14) else "rollout-ledger needs Python 3.11.5 to 3.13. Name one, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[inspect]' --group dev
	touch $@
