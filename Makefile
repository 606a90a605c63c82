PYTHON ?= python3
VENV ?= .venv
MODEL ?= sample:resnet50
JOBS ?= 2
BIN := $(VENV)/bin
FOLDERS := profiler samples themes tui

export ORT_DISABLE_TELEMETRY := 1
# The tests start thousands of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-amd test-nvidia test-openvino test-gpu test-models lint format bench clean

run: $(VENV)/.installed
	$(BIN)/onnxtop $(MODEL)

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile

test-amd test-nvidia test-openvino test-gpu: test-%: $(VENV)/.installed-dev
	$(BIN)/pytest -m $*

test-models: $(VENV)/.installed-dev
	$(BIN)/pytest -m network

lint: $(VENV)/.installed-dev build/tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/tree $(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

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
