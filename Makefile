PYTHON ?= python3
BIN := .venv/bin
# The tests are too small to gain from threads, so each of two processes has one.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo test test-quick test-slow lint format docs benchmarks notebooks

demo: .venv/installed
	$(BIN)/cl-geometry demo

# Lint uses one core, so the tests start beside it.
test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint test-quick

test-quick: .venv/installed
	$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: .venv/installed
	$(BIN)/mkdocs build

benchmarks: .venv/installed
	$(BIN)/python -m benchmarks

notebooks: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" TQDM_DISABLE=1 PYTHONWARNINGS="ignore:IProgress not found" \
		jupyter execute --inplace --NotebookClient.record_timing=False notebooks/*.ipynb

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[train,text,dev]"
	@# The tests import only open_clip's losses, so they need none of its dependencies.
	$(BIN)/pip install --quiet --no-deps open_clip_torch==3.3.0
	@# pip would compile on one core. A few files of other packages are no valid Python, and may fail.
	-$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib cl_geometry
	touch $@
