PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs

demo: .venv/installed-test
	$(BIN)/scmplus run configs/phase3/tiers.yaml --engine builtin --out demo

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses 2 -m slow

# The tables of config keys, from the schema.
docs: .venv/installed-test
	$(BIN)/python -m scm_cli.config.reference docs/*.md

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The stem names the extra in pyproject.toml: test, lint or oracle.
.venv/installed-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
