PYTHON ?= python3
BIN := .venv/bin
C_FILES := $(wildcard csrc/*/*.c csrc/*/*.h)

.PHONY: build demo test lint format bench clean

# Compiles what has changed.
build: .venv/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python -m lucid.demo $(ARGS)

test: build .venv/.extra-test
	$(BIN)/python -m pytest -q -m "not download" $(ARGS)

bench: build .venv/.extra-bench
	$(BIN)/python -m bench $(ARGS)

lint: .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint lucid/_kernels/*.pyx lucid/_kernels/*.pxi
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.extra-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

clean:
	rm -rf build dist lucid/_kernels/*.so

.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "setuptools>=77" "Cython>=3.1" "numpy>=2.0"
	@echo "Compiling the kernels; the first time takes a minute or two."
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

.venv/.extra-%: .venv/.installed
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[$*]"
	@touch $@
