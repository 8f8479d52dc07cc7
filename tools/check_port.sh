#!/usr/bin/env bash
# Builds a copy of lucid in build/ports, with warnings as errors, and runs pytest on it. Linux only.
#
#   tools/check_port.sh clang|arm|free-threaded PYTHON [PYTEST ARGUMENTS]
#
# clang needs Clang, and builds the runtime of macOS, on stand-ins for Apple's two headers. arm needs
# aarch64-linux-gnu-gcc and qemu-aarch64. arm and free-threaded fetch their Python with micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
port=$1 python=$2
shift 2
arm_root=$PWD/build/ports/arm-python
free_root=$PWD/build/ports/free-threaded-python

install_arm_python() {
    # With the same version as ours, it can use the bytecode that pip compiles at native speed.
    local version
    version=$("$python" -c "import sysconfig; print(sysconfig.get_python_version())")
    rm -rf "$arm_root"
    micromamba create --quiet --yes --prefix "$arm_root" --platform linux-aarch64 \
        --override-channels --channel conda-forge "python=$version"
    "$python" -m pip install --quiet --upgrade \
        --target "$arm_root/lib/python$version/site-packages" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --only-binary :all: \
        numpy safetensors charset-normalizer pytest hypothesis
    touch "$arm_root/installed"
}

install_free_threaded_python() {
    rm -rf "$free_root"
    micromamba create --quiet --yes --prefix "$free_root" \
        --override-channels --channel conda-forge python-freethreading=3.14 pip
    "$free_root/bin/python" -m pip install --quiet --prefer-binary --pre safetensors
    "$free_root/bin/python" -m pip install --quiet --prefer-binary \
        setuptools Cython numpy charset-normalizer pytest hypothesis threadpoolctl
    touch "$free_root/installed"
}

case $port in
clang)
    compiler=clang runner=("$python")
    export CFLAGS="-DSYSTEM_MACOS -Itools/apple ${CFLAGS:-}"
    ;;
free-threaded)
    compiler=${CC:-cc} python=$free_root/bin/python
    runner=("$python")
    [[ -e $free_root/installed ]] || install_free_threaded_python
    ;;
arm)
    compiler=aarch64-linux-gnu-gcc
    # A plain core: qemu's default has pointer authentication and SVE, which are slow to emulate.
    export QEMU_CPU=cortex-a72
    runner=(qemu-aarch64 -L /usr/aarch64-linux-gnu "$arm_root/bin/python")
    [[ -e $arm_root/installed ]] || install_arm_python
    ;;
*) echo "the port must be clang, arm or free-threaded, got $port" >&2 && exit 2 ;;
esac

LUCID_WERROR=1 CC=$compiler "$python" setup.py --quiet build --force --build-lib "build/ports/$port"
echo "Testing the $port build."
OPENBLAS_NUM_THREADS=1 "${runner[@]}" -P -m pytest -q -o "pythonpath=build/ports/$port ." \
    -m "not download and not slow" "$@"
