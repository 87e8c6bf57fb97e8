PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint package docs notebooks notebooks-quick benchmarks

# A stamp inside .venv records what is installed there.
.venv/.core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch .venv/.core $@

demo: .venv/.core
	$(BIN)/python examples/demo.py demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: .venv/.dev
	bash .ci/package

docs: .venv/.dev
	$(BIN)/python docs/make_api.py
	$(BIN)/python docs/make_picture.py

# Runs the notebooks in full and stores their outputs.
notebooks: .venv/.dev
	$(BIN)/jupyter-nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# Runs them with small budgets and few draws, and stores nothing. The slowest are last in order.
notebooks-quick: .venv/.dev
	ls -r notebooks/*.ipynb | JUDGEBUDGET_QUICK=1 xargs -n 1 -P 2 $(BIN)/jupyter-nbconvert --execute --to notebook --stdout >/dev/null

# Runs the studies whose code has changed; `python benchmarks/run.py --stale` lists them.
# STUDIES="gate label_worth" picks a job's studies, or one by its name.
benchmarks: .venv/.dev
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/run.py $(STUDIES)
	$(BIN)/python benchmarks/figures.py
