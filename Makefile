PYTHON ?= python3
BIN := .venv/bin
# A plain path entry: the default import hook would add 20 ms to every start.
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=compat --editable

.PHONY: demo quick test lint snapshots benchmark false-alarms pretrained fuzz docs

# The demo's request is faulty on purpose, so exit code 1 is the success.
demo: .venv/.tool
	$(BIN)/servedebug check fixtures/examples/bert_hf.json --spec fixtures/tfserving/models/bert_hf; test $$? -eq 1

quick: .venv/.quick
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal tests/quick $(ARGS)

test: .venv/.test
	$(BIN)/python -m tests.support.install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

# xenon's rank C allows a function a complexity of 20.
lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/xenon --max-absolute C servedebug

snapshots: .venv/.quick
	$(BIN)/python -m tools.snapshots

benchmark: .venv/.test
	$(BIN)/python -m tests.support.install triton
	$(BIN)/python -m benchmarks $(ARGS)

false-alarms: | $(BIN)/pip
	$(INSTALL) ".[false-alarms]"
	$(BIN)/python -m benchmarks.value_checks $(ARGS)

pretrained: .venv/.test
	$(BIN)/pip install --quiet safetensors
	$(BIN)/python -m tests.support.install triton
	$(BIN)/python -m pytest tests/models/pretrained_resnet.py

fuzz: .venv/.test
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tools.fuzz $(ARGS)

docs: .venv/.tool
	$(BIN)/python -m tools.codes_page > docs/codes.md
	$(BIN)/python -m tools.screenshot > docs/check.svg

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.tool: setup.cfg | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.quick: setup.cfg | $(BIN)/pip
	$(INSTALL) ".[quick]"
	touch $@ .venv/.tool

.venv/.test: setup.cfg | $(BIN)/pip
	$(INSTALL) ".[test,lint]"
	touch $@ .venv/.quick .venv/.tool
