PYTHON ?= python3
VENV ?= .venv
PINS ?= constraints.txt
# An index to take torch from, such as that of its CPU builds.
TORCH_INDEX ?=

BIN = $(VENV)/bin
INSTALL = $(BIN)/pip install -q -c $(PINS)
SOURCES = $(shell find tmpb_probe probes cli -name '*.py' -o -name '*.html')

.PHONY: demo test test-lowest lint wheel-test bench

demo: $(VENV)/installed
	$(BIN)/tmpb-probe record --lambda 0.3 --opt sgd
	for probe in shocks share overlap values; do $(BIN)/tmpb-probe analyze $$probe || exit; done

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

# The tests again, with every library at the lowest version that pyproject.toml allows.
test-lowest: .venv-lowest.txt
	$(MAKE) test VENV=.venv-lowest PINS=$<

# mypy and import-linter cannot follow the editable mapping of probes/ and cli/, so they check the unpacked wheel.
lint: $(VENV)/installed-test $(VENV)/installed-lint $(VENV)/wheel
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(VENV)/wheel && ../bin/lint-imports "$(CURDIR)/pyproject.toml" --no-cache
	cd $(VENV)/wheel && ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" --cache-dir ../mypy-cache -p tmpb_probe

wheel-test: $(VENV)/wheel
	bash .ci/try-wheel "$(abspath $(VENV))"

bench: $(VENV)/installed-bench
	$(BIN)/python tests/benchmarks/run.py $(CASES)

.venv-lowest.txt: pyproject.toml
	$(PYTHON) .ci/lowest-versions > $@

$(VENV)/installed: pyproject.toml $(PINS)
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(INSTALL) --no-deps --index-url $(TORCH_INDEX) torch)
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) -e ".[$*]"
	touch $@

$(VENV)/wheel: $(VENV)/installed $(SOURCES)
	rm -rf $@ $@-file build
	$(BIN)/pip wheel -q --no-deps -w $@-file .
	$(BIN)/python -m zipfile -e $@-file/*.whl $@
	rm -rf build
