PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-real lint bench calibration docs

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/ucurve demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2

test-real: $(READY)
	$(BIN)/pytest -m real_model

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.cache
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.scale

calibration: $(READY)
	$(BIN)/python -m benchmarks.calibration

docs: $(READY)
	$(BIN)/python -m tests.option_reference > docs/options.md
