PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest
# Without npm, the tests of the web page skip.
WEB := $(if $(shell command -v npm),export/web/node_modules/.installed)

.PHONY: quickstart lint test test-oldest test-emulated lock

# With no DATA, trains on scikit-learn's handwritten digits. The shell expands DATA, so any name stays text.
export DATA
quickstart: .venv/installed
	$(BIN)/python examples/quickstart.py $${DATA:+"$$DATA"}

# The tests start hundreds of commands, which must not each compile their libraries again.
export PYTHONDONTWRITEBYTECODE :=

test: lint $(WEB) test-oldest
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15 --ignore tests/test_main_path.py

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The main path, with every dependency at its floor. The README's test runs it with the locked ones.
test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest tests/test_main_path.py

# Arm under QEMU, and the Android code on a Java machine. docs/deploying.md names the packages that it needs.
test-emulated: .venv/installed-for-tests
	$(BIN)/pytest -m emulated --capture no tests/export/test_emulated.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The lock holds the version of everything, for any platform. Each target installs only the part that it needs.
INSTALL := $(BIN)/python -m pip install --no-compile --constraint requirements.lock --editable

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[all]"
	touch $@

.venv/installed-for-tests: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[test]"
	touch $@ .venv/installed

$(OLDEST)/installed: requirements-oldest.lock .venv/installed-for-tests
	$(BIN)/uv venv --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --python $(OLDEST) --constraint requirements-oldest.lock --editable ".[export]" pytest hypothesis
	touch $@

COMPILE := $(BIN)/uv pip compile pyproject.toml --python-version 3.11 --upgrade --no-annotate --quiet \
	--custom-compile-command "make lock"

lock: | $(BIN)/python
	$(BIN)/python -m pip install uv
	$(COMPILE) --extra test --universal --output-file requirements.lock
	$(COMPILE) --extra export --resolution lowest-direct --output-file requirements-oldest.lock

export/web/node_modules/.installed: export/web/package-lock.json
	cd export/web && npm ci
	touch $@
