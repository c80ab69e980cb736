PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench install

demo: install
	@$(BIN)/everwas demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/writes.py

install: .venv/installed

# Debian's Python cannot put pip into a new environment unless python3-venv is installed. There,
# the system's pip does it.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "everwas needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	@echo "Installing into .venv (once)"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv || \
		($(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
