PORT ?= 8000
DATA ?= $(or $(WATERLINE_DATA),data)
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: run test test-fast test-city

run: .venv/fetched
	@WATERLINE_DATA="$(DATA)" exec $(BIN)/waterline serve --port $(PORT)

# Each of the two test processes gets one thread, or they would fight over two cores.
test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadgroup

test-fast: .venv/installed-for-tests
	OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal \
		-p no:schemathesis --ignore=tests/e2e -m "not (models or e2e or slow)"

test-city: .venv/installed-for-tests
	$(BIN)/python -m tests.compose tests/webapp tests/tasks/test_jobs.py tests/compose/test_compose.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Waterline needs Python 3.14, as ONNX Runtime has no build for 3.15. Name one with PYTHON=" if sys.version_info[:2] != (3, 14) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Waterline and its libraries into .venv (a few minutes, the first time only)"
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable .
	@touch $@

.venv/fetched: .venv/installed
	@echo "Fetching the models (about 400 MB, the first time only)"
	@$(BIN)/waterline fetch_models
	@touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
