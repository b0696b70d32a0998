PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# On Linux, the usual torch brings gigabytes of CUDA. With no GPU, and no pip settings that say
# where packages come from, offer pip the CPU build, which it then prefers.
TORCH_SOURCE = $$(test "$$(uname)" = Linux && ! command -v nvidia-smi >/dev/null \
	&& ! $(BIN)/python -m pip config list | grep -E 'index|find-links' >/dev/null \
	&& echo --extra-index-url https://download.pytorch.org/whl/cpu)

QUICK_TESTS := tests/corpus tests/tokens tests/decoding tests/measures tests/loops tests/probes \
	tests/training/test_step.py tests/test_backend.py::test_the_released_files_take_the_fast_path \
	--ignore tests/decoding/test_beam.py --ignore tests/decoding/test_against_llama.py
TARGETS := x86_64-linux-gnu aarch64-linux-gnu aarch64-macos.11.0 x86_64-windows-gnu

.PHONY: demo lint check test llama benchmark benchmark-avx2 wheels test-windows test-arm
.NOTPARALLEL: # the wheels share setuptools' build folder

demo: .venv/installed
	$(BIN)/tokenwheel demo

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(BIN)/python -m pytest $(QUICK_TESTS)

test: lint
	$(BIN)/python -m pytest

llama: .venv/installed-test
	PYTHON=$(BIN)/python benchmarks/build_llama.sh runs/llama.cpp

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks $(PARTS)

# Holds our kernels, torch and llama.cpp to what most laptops have.
benchmark-avx2: .venv/installed-test
	TOKENWHEEL_KERNELS=avx2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 \
		$(BIN)/python -m benchmarks --out runs/benchmarks-avx2 $(PARTS)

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
	$(INSTALL) $(TORCH_SOURCE) torch
	$(INSTALL) --editable '.[serve]'
	touch $@

.venv/installed-test: .venv/installed
	$(INSTALL) --editable '.[test]'
	touch $@
