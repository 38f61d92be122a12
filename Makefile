PYTHON ?= python3
BIN := .venv/bin
# Without npm, the tests of the web page skip.
WEB := $(if $(shell command -v npm),export/web/node_modules/.installed)

.PHONY: quickstart test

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

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[test]"
	touch $@ .venv/installed

export/web/node_modules/.installed: export/web/package-lock.json
	cd export/web && npm ci
	touch $@
