PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint package notebooks notebooks-quick benchmarks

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
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# These compile and sample large PyMC models, at about a minute each.
test-slow: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: .venv/.dev
	bash .ci/package

# Runs the notebooks in full and stores their outputs.
notebooks: .venv/.dev
	$(BIN)/jupyter-nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# Runs them with small budgets and few draws, and stores nothing.
notebooks-quick: .venv/.dev
	ls notebooks/*.ipynb | JUDGEBUDGET_QUICK=1 xargs -n 1 -P 2 $(BIN)/jupyter-nbconvert --execute --to notebook --stdout >/dev/null

benchmarks: .venv/.dev
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	for script in gates ordinary_runs histories history_speed judge_choice flattery random_worlds tries changes systems estimands ablations votes campaigns runs checks inference scores comparisons replays; do OMP_NUM_THREADS=1 $(BIN)/python benchmarks/$$script.py || exit 1; done
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/release.py
	$(BIN)/python benchmarks/figures.py
