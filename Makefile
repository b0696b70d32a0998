PYTHON ?= python3
BIN := .venv/bin
# torch first and alone, so that no other package chooses its build.
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

TARGETS := x86_64-linux-gnu aarch64-linux-gnu aarch64-macos.11.0 x86_64-windows-gnu

.PHONY: demo test benchmark wheels test-windows test-arm
.NOTPARALLEL: # the wheels share setuptools' build folder

demo: .venv/installed
	$(BIN)/tokenwheel demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m pytest

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks

wheels: $(TARGETS:%=wheel-%)

wheel-%: .venv/installed-test
	TOKENWHEEL_TARGET=$* $(BIN)/python -m build --wheel

test-windows: wheel-x86_64-windows-gnu
	$(INSTALL) uv
	PYTHON=$(BIN)/python tests/platforms/wine.sh

test-arm: wheel-aarch64-linux-gnu
	$(INSTALL) uv
	PYTHON=$(BIN)/python tests/platforms/qemu.sh

.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) torch
	$(INSTALL) --editable '.[serve]'
	touch $@

.venv/installed-test: .venv/installed
	$(INSTALL) --editable '.[test]'
	touch $@
