PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# The fits are tiny, so the threads of numpy's BLAS would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest

.PHONY: demo test test-slow test-real test-servers test-transformers test-promises lint bench calibration docs

# Compiling on all cores, without the packages' own tests, is much faster than letting pip do it.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[test]'
	-$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv harness haystacks
	touch $@

demo: $(READY)
	$(BIN)/ucurve demo

test: $(READY)
	$(PYTEST)

test-slow: $(READY)
	$(PYTEST) --numprocesses 2 --dist worksteal -m slow

test-real: $(READY)
	$(BIN)/pytest -m real_model

test-servers: $(READY)
	$(BIN)/pytest -m real_server -rs

test-transformers: $(READY)
	$(BIN)/pip install --quiet --editable '.[transformers]'
	$(BIN)/pytest -m transformers

# Most of a sequence's time is spent waiting, so there are more workers than cores.
test-promises: $(READY)
	PROMISE_SEEDS=1,2,3,4 PROMISE_SEQUENCES=500 $(PYTEST) --numprocesses 4 -m slow tests/test_promises.py::test_the_promises_hold

lint: $(READY)
	$(BIN)/pip install --quiet --editable '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.cache
	$(BIN)/python -m benchmarks.check
	$(BIN)/python -m benchmarks.facts
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.gate
	$(BIN)/python -m benchmarks.audit
	$(BIN)/python -m benchmarks.rechecks
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.questions
	$(BIN)/python -m benchmarks.published
	$(BIN)/python -m benchmarks.transcripts

calibration: $(READY)
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.haystacks

docs: $(READY)
	$(BIN)/python -m tests.option_reference > docs/options.md
