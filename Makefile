PYTHON ?= python3
BIN := .venv/bin
# Without npm, the tests of the web page skip.
WEB := $(if $(shell command -v npm),export/web/node_modules/.installed)

.PHONY: quickstart test lock

# With no DATA, trains on scikit-learn's handwritten digits. The shell expands DATA, so any name stays text.
export DATA
quickstart: .venv/installed
	$(BIN)/python examples/quickstart.py $${DATA:+"$$DATA"}

test: .venv/installed-for-tests $(WEB)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The lock holds the version of everything, for any platform. Each target installs only the part that it needs.
INSTALL := $(BIN)/python -m pip install --constraint requirements.lock --editable

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[test]"
	touch $@ .venv/installed

lock: | $(BIN)/python
	$(BIN)/python -m pip install uv
	$(BIN)/uv pip compile pyproject.toml --extra test --universal --python-version 3.11 --upgrade \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file requirements.lock

export/web/node_modules/.installed: export/web/package-lock.json
	cd export/web && npm ci
	touch $@
