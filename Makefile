PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The tests start Python hundreds of times, and each start would compile everwas again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full lint docs bench install

demo: install
	@$(BIN)/everwas demo

test: install
	$(PYTEST) -m 'not slow'

# The tests against mem0 and LangGraph's Postgres store run where those are installed.
test-full: install .venv/bench/installed
	$(PYTEST) --ignore tests/peers
	.venv/bench/bin/pytest tests/peers
ifdef EVERWAS_TEST_CITUS
	$(PYTEST) --citus -m 'not slow' tests/integration tests/e2e tests/compat
endif

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# The Python and command-line reference. A test fails while the committed pages are stale.
docs: install
	$(BIN)/python docs/generate_reference.py

# For some rows only: make bench ARGS='write read --fast'
bench: .venv/bench/installed
	@.venv/bench/bin/python benchmarks/run.py $(ARGS)

# The peers get an environment of their own, in which their pins come before ours.
.venv/bench/installed: benchmarks/requirements.txt .venv/installed
	@echo "Installing the peers into .venv/bench (once)" >&2
	@$(BIN)/python -m venv --without-pip .venv/bench
	@awk -F== 'NR == FNR { theirs[$$1]; next } !($$1 in theirs)' $< constraints.txt > .venv/bench/constraints.txt
	@$(BIN)/python -m pip --python .venv/bench/bin/python install --quiet --disable-pip-version-check \
		-c .venv/bench/constraints.txt -r $< -e . hypothesis pytest pytest-xdist
	@touch $@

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
