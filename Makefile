PYTHON ?= python3
BIN := .venv/bin
C_FILES := $(wildcard csrc/*/*.c csrc/*/*.h)
KERNEL_TESTS := tests/kernels tests/sequences/test_recurrent_kernel.py tests/nn/test_attention.py
THREAD_TESTS := tests/test_runtime.py tests/test_pool.py $(KERNEL_TESTS)
FREE_THREADED_TESTS := tests/test_free_threading.py tests/tensor/test_threads_and_tasks.py \
	tests/test_runtime.py tests/test_pool.py tests/bindings

.PHONY: build demo test test-slow lint format bench wheel sanitize sanitize-quick clean
.PHONY: docs test-clang test-arm test-ports-quick test-windows test-free-threaded

# Compiles what has changed.
build: .venv/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python -m lucid.demo $(ARGS)

test: build .venv/.extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal \
		-m "not download and not slow" $(ARGS)

test-slow: build .venv/.extra-test
	$(BIN)/python -m pytest -q -m slow $(ARGS)

test-clang: build .venv/.extra-test
	tools/check_port.sh clang $(BIN)/python $(KERNEL_TESTS) $(ARGS)

test-arm: build .venv/.extra-test
	tools/check_port.sh arm $(BIN)/python $(KERNEL_TESTS) $(ARGS)

# Both side by side, on a sample of each test's cases. A few take too long to emulate.
test-ports-quick: build .venv/.extra-test
	LUCID_BASELINE_ONLY=1 tools/check_port.sh clang $(BIN)/python $(KERNEL_TESTS) --cases 6 & clang=$$!; \
	tools/check_port.sh arm $(BIN)/python $(KERNEL_TESTS) --cases 2 \
		-k "not (winograd_channels or across_blocks and odd or sum_over_any_axes)"; arm=$$?; \
	wait $$clang && exit $$arm

bench: build .venv/.extra-bench
	$(BIN)/python -m bench $(ARGS)

docs: build .venv/.extra-docs
	$(BIN)/python -m mkdocs build --quiet
	@echo "To read and search it: python3 -m http.server --bind 127.0.0.1 --directory build/site"

test-windows: build
	tools/check_windows.sh $(BIN)/python $(ARGS)

test-free-threaded: .venv/.installed
	tools/check_port.sh free-threaded $(BIN)/python $(FREE_THREADED_TESTS) $(ARGS)

lint: build .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint lucid/*/*.pyx lucid/*/*.pxi
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/python tools/check_stubs.py
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/check_cycles.py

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

sanitize-quick: build .venv/.extra-test
	LUCID_BASELINE_ONLY=1 tools/sanitize.sh address $(BIN)/python tests/bindings tests/test_runtime.py

clean:
	rm -rf build dist lucid/*/*.so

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
