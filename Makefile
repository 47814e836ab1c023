PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
QUICK := ops tasks search storage log_reading occupancy views diff course
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-deps

.PHONY: run test quick lint lock

run: $(VENV)/.installed
	$(BIN)/tvm-workbench lab $(ARGS)

test: $(VENV)/.installed-for-tests
	scripts/install-test-tools
	-$(BIN)/tvm-workbench engine install relax
	$(BIN)/python -m pytest -n $(JOBS) --dist loadgroup --no-loadscope-reorder $(ARGS)

quick: $(VENV)/.installed-for-tests
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile $(wildcard $(QUICK:%=tests/*/test_%.py)) $(ARGS)

lint: $(VENV)/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml requirements/run.txt requirements/cuda12.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 10) <= sys.version_info < (3, 15) else \
		"TVM needs Python 3.10 to 3.14. Name one: make run PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --require-hashes -r requirements/run.txt
	$(INSTALL) --no-build-isolation --editable .
	if $(BIN)/python scripts/needs_cuda12.py; then \
		$(INSTALL) --require-hashes -r requirements/cuda12.txt; fi
	touch $@

$(VENV)/.installed-for-tests: $(VENV)/.installed requirements/test.txt
	$(INSTALL) --require-hashes -r requirements/test.txt
	$(BIN)/python -c "import torch" 2>/dev/null || $(BIN)/python -m pip install torch==2.13.0
	@# The tests need only nbgrader's commands, so its menus and pages stay out of JupyterLab.
	rm -rf $(VENV)/share/jupyter/labextensions/@jupyter/nbgrader \
		$(VENV)/etc/jupyter/jupyter_server_config.d/nbgrader.json
	touch $@

# Needs uv. Run it after changing the dependencies in pyproject.toml.
# rfc3987-syntax and its parser, lark, are left out: nothing here checks an IRI, and JupyterLab's
# start and a notebook's first chart would each wait over a second for them.
UV ?= uv
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.10 --generate-hashes \
	--no-header --no-annotate --no-emit-package rfc3987-syntax --no-emit-package lark
lock:
	$(COMPILE) pyproject.toml --extra onnx --group build -o requirements/run.txt
	$(COMPILE) --group test -c requirements/run.txt -o requirements/test.txt
	$(COMPILE) --group cuda12 -o requirements/cuda12.txt
	$(COMPILE) --group relax -c requirements/run.txt -o workbench/engine/relax.txt
