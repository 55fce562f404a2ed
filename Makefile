PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint wheel-test bench

demo: $(VENV)/installed
	$(BIN)/tmpb-probe record --lambda 0.3 --opt sgd
	for probe in shocks share overlap values; do $(BIN)/tmpb-probe analyze $$probe || exit; done

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

# mypy cannot follow the editable mapping of probes/ and cli/, so it checks the unpacked wheel.
lint: $(VENV)/installed-test $(VENV)/wheel
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(VENV)/wheel && ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" --cache-dir ../mypy-cache -p tmpb_probe

wheel-test: $(VENV)/wheel
	bash .ci/try-wheel "$(abspath $(VENV))"

bench: $(VENV)/installed-bench
	$(BIN)/python tests/benchmarks/run.py $(CASES)

$(VENV)/installed: pyproject.toml constraints.txt
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	touch $@

$(VENV)/wheel: $(VENV)/installed $(shell find tmpb_probe probes cli -name '*.py' -o -name '*.html')
	rm -rf $@ $@-file build
	$(BIN)/pip wheel -q --no-deps -w $@-file .
	$(BIN)/python -m zipfile -e $@-file/*.whl $@
	rm -rf build
