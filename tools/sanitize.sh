#!/usr/bin/env bash
# Builds a copy of lucid with a sanitizer, in build/sanitize, and runs pytest on it. Linux only.
#
#   tools/sanitize.sh address|thread PYTHON [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
kind=$1 python=$2
shift 2
read -ra compiler <<<"${CC:-cc}"

case $kind in
address) checks="-fsanitize=address,undefined -fno-sanitize-recover=all" runtime=asan ;;
thread) checks="-fsanitize=thread" runtime=tsan ;;
*) echo "the sanitizer must be address or thread, got $kind" >&2 && exit 2 ;;
esac
library=lib$runtime.so
if "${compiler[@]}" --version | grep -q clang; then
    library=libclang_rt.$runtime-$(uname -m).so
fi

# Unrolled loops take very long to instrument, hence -Og; and -w, since Clang would warn of them.
LUCID_WERROR=0 CC="${compiler[*]}" CFLAGS="-Og -g1 -fasynchronous-unwind-tables -w $checks ${CFLAGS:-}" \
    LDFLAGS="$([[ $library == libclang* ]] || echo "$checks")" \
    "$python" setup.py --quiet build --force --build-lib "build/sanitize/$kind"

# The runtime wraps C++ exceptions, which matplotlib and PyTorch throw, and must find them at start.
preload=$("${compiler[@]}" -print-file-name="$library")
preload+=" $("${compiler[@]}" -print-file-name=libstdc++.so.6)"

# Python is not instrumented, so the runtime has to be loaded first. Without the buffer cache every
# array has its exact size. A report must not go to pytest's capture, where an abort would lose it.
LD_PRELOAD=$preload \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1:die_after_fork=0 \
    UBSAN_OPTIONS=print_stacktrace=1 LUCID_CACHE_MB=0 OPENBLAS_NUM_THREADS=1 \
    "$python" -m pytest -q --capture=sys -o "pythonpath=build/sanitize/$kind ." \
    -m "not download and not unsanitized" "$@"
