PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup extras test lint demo

setup: .venv/installed

.venv/installed: requirements.txt setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make setup PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement requirements.txt --editable '.[dev]'
	touch $@

# Options go in ARGS, as in: make extras ARGS=--cpu
extras: setup
	$(BIN)/python tools/extras.py $(ARGS)

test: setup
	$(BIN)/python -m pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: setup
	$(BIN)/python tools/train.py configs/mcln_sparse_plus.py --demo --out runs/demo
	$(BIN)/python tools/evaluate.py runs/demo --out runs/demo/results
