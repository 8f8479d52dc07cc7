PYTHON ?= python3
BIN := .venv/bin
C_FILES := $(wildcard csrc/*/*.c csrc/*/*.h)
THREAD_TESTS := tests/test_runtime.py tests/kernels tests/sequences/test_recurrent_kernel.py \
	tests/nn/test_attention.py

.PHONY: build demo test test-slow lint format bench wheel sanitize sanitize-quick clean

# Compiles what has changed.
build: .venv/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python -m lucid.demo $(ARGS)

test: build .venv/.extra-test
	$(BIN)/python -m pytest -q -m "not download and not slow" $(ARGS)

test-slow: build .venv/.extra-test
	$(BIN)/python -m pytest -q -m slow $(ARGS)

bench: build .venv/.extra-bench
	$(BIN)/python -m bench $(ARGS)

lint: .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint lucid/_kernels/*.pyx lucid/_kernels/*.pxi
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.extra-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

# The sdist, and from it one repaired wheel for this platform, in dist/.
wheel: .venv/.tools-wheel
	rm -rf build/wheel dist
	LDFLAGS="-s $(LDFLAGS)" $(BIN)/python -m build --outdir build/wheel
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist/
	$(BIN)/python tools/check_wheel.py dist/*.whl

sanitize: .venv/.extra-test
	tools/sanitize.sh address $(BIN)/python $(ARGS)
	LUCID_BASELINE_ONLY=1 tools/sanitize.sh thread $(BIN)/python $(THREAD_TESTS)

sanitize-quick: .venv/.extra-test
	LUCID_BASELINE_ONLY=1 tools/sanitize.sh address $(BIN)/python tests/bindings tests/test_runtime.py

clean:
	rm -rf build dist lucid/_kernels/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet "setuptools>=77" "Cython>=3.1" "numpy>=2.0"
	@echo "Compiling the kernels; the first time takes a minute or two."
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

.venv/.extra-%: .venv/.installed
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[$*]"
	@touch $@

.venv/.tools-wheel: | $(BIN)/pip
	$(BIN)/pip install --quiet build auditwheel patchelf
	@touch $@
