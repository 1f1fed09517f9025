PYTHON ?= python3
BIN := .venv/bin
PAPER := hu2021 voinot voinot_misspecification voinot_variables voinot_coverage cui

.PHONY: install run test lint paper tables benchmarks

install: .venv/.developer

run: .venv/.user
	$(BIN)/simstudy run study=quick $(ARGS)

test: .venv/.developer
	$(BIN)/pytest --numprocesses=auto --dist=loadfile $(ARGS)

lint: .venv/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resumes where it stopped. For a first look: make paper ARGS=replications=10
paper: .venv/.user
	for study in $(PAPER); do $(BIN)/simstudy run study=$$study $(ARGS) || exit; done

tables: .venv/.user
	$(BIN)/python docs/update.py
	$(BIN)/python docs/reference.py

benchmarks: .venv/.developer
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The marks record what .venv holds: the product, or that with every extra and the test tools.
.venv/.user: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.developer: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dask,pymc,sksurv,dev]'
	touch .venv/.user $@
