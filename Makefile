PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test soak lint

demo: .venv/.runtime
	$(BIN)/cdtools demo -o demo

test: .venv/.everything
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

soak: .venv/.everything
	$(BIN)/pytest --soak tests/test_interruptions.py tests/test_damage.py tests/test_offline.py tests/test_properties.py

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.everything: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,open3d]'
	touch $@ .venv/.runtime
