PYTHON ?= python3
VENV ?= .venv
MODEL ?= sample:resnet50
JOBS ?= 2
BIN := $(VENV)/bin
# A tool that the outer environment has is not installed again, and so has no script in $(BIN).
TOOL := $(BIN)/python -P -m
FOLDERS := profiler samples themes tui

export ORT_DISABLE_TELEMETRY := 1
# The tests start thousands of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-amd test-nvidia test-openvino test-gpu test-models lint format bench clean

run: $(VENV)/.installed
	$(BIN)/onnxtop $(MODEL)

test: $(VENV)/.installed-dev
	$(TOOL) pytest --numprocesses $(JOBS) --dist loadfile

test-amd test-nvidia test-openvino test-gpu: test-%: $(VENV)/.installed-dev
	$(TOOL) pytest -m $*

test-models: $(VENV)/.installed-dev
	$(TOOL) pytest -m network

lint: $(VENV)/.installed-dev build/tree
	$(TOOL) ruff check .
	$(TOOL) ruff format --check .
	$(TOOL) mypy
	PYTHONPATH=build/tree $(BIN)/python -P -c 'from importlinter import cli; cli.lint_imports_command()'

format: $(VENV)/.installed-dev
	$(TOOL) ruff check --fix .
	$(TOOL) ruff format .

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

clean:
	rm -rf build dist *.egg-info $(VENV)

# The folders under their import names, for the tools that cannot follow an editable install.
build/tree:
	mkdir -p $@/onnxtop
	for folder in $(FOLDERS); do ln -s ../../../$$folder $@/onnxtop/$$folder; done

$(VENV)/.installed: pyproject.toml
	PYTHON=$(PYTHON) scripts/install $(VENV) hf
	touch $@

$(VENV)/.installed-dev: pyproject.toml
	PYTHON=$(PYTHON) scripts/install $(VENV) hf,dev
	touch $@ $(VENV)/.installed
