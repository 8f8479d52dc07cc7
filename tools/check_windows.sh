#!/usr/bin/env bash
# Cross-builds the wheel for 64-bit Windows into dist/, and runs the demo and pytest on it under Wine.
#
#   tools/check_windows.sh PYTHON [PYTEST ARGUMENTS]
#
# It needs Debian's clang, lld, llvm, gcc-mingw-w64-x86-64, wine and wine64, and micromamba, with
# which it fetches a Python for Windows. WINDOWS_STEPS picks from "wheel clang-cl demo tests".
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
shift
here=$PWD/build/ports/windows
root=$here/python
mingw=/usr/x86_64-w64-mingw32
# Wine links to / from here, and only a dot keeps setuptools from searching a folder for packages.
export WINEPREFIX=$here/.wine
# NumPy needs Microsoft's C library, which conda-forge's Python brings.
export WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n;mscoree,mshtml="

install() {
    "$python" -m pip install --quiet --upgrade --target "$root/Lib/site-packages" \
        --platform win_amd64 --python-version 3.11 --only-binary :all: "$@"
}

# Under Wine, Python starts only if all three streams are pipes.
on_windows() {
    true | wine "$root/python.exe" -P "$@" 2>&1 | cat
}

build() {
    LUCID_WERROR=1 LUCID_WINDOWS_PYTHON=$root "$python" -W ignore setup.py --quiet "$@"
}

if [[ ! -e $root/installed ]]; then
    rm -rf "$root"
    micromamba create --quiet --yes --prefix "$root" --platform win-64 \
        --override-channels --channel conda-forge python=3.11
    install numpy safetensors charset-normalizer pytest colorama hypothesis einops mpmath \
        threadpoolctl pooch tqdm
    # Rust's library, and so safetensors, asks for one function that Wine 8 lacks.
    x86_64-w64-mingw32-gcc -shared tools/process_prng.c -o "$root/bcryptprimitives.dll" -ladvapi32
    WINEDLLOVERRIDES="mscoree,mshtml=" wineboot --init
    touch "$root/installed"
fi

for step in ${WINDOWS_STEPS:-wheel clang-cl demo tests}; do
    case $step in
    wheel)
        # With Clang, since GCC does not align the stack for AVX there.
        rm -rf "$here/lib"
        # MinGW's own sine and cosine are wrong for huge arguments, so take Microsoft's.
        printf 'LIBRARY api-ms-win-crt-math-l1-1-0.dll\nEXPORTS\nsin\ncos\n' >"$here/math.def"
        llvm-dlltool -m i386:x86-64 -d "$here/math.def" -l "$here/math.a"
        CC="clang --target=x86_64-w64-mingw32" CFLAGS="-D_UCRT -D__MSVCRT_VERSION__=0xE00" \
            LDFLAGS="-s -fuse-ld=lld $here/math.a -lucrt -L$(dirname "$(x86_64-w64-mingw32-gcc -print-libgcc-file-name)")" \
            build build --build-lib "$here/lib" bdist_wheel --plat-name win_amd64 --dist-dir dist
        "$python" tools/check_wheel.py dist/*win_amd64.whl
        install --no-deps dist/*win_amd64.whl
        ;;
    clang-cl)
        # Microsoft's headers and libraries are not free to fetch. MinGW's headers stand in, and
        # the linker only writes an empty file.
        mkdir -p "$here/bin"
        ln -sf "$(command -v clang)" "$here/bin/clang-cl"
        printf '#!/bin/sh\nfor word; do case $word in -out:*) : >"${word#-out:}";; esac; done\n' \
            >"$here/bin/lld-link"
        chmod +x "$here/bin/lld-link"
        printf '%s\n' '#include <_mingw.h>' '#define __MINGW_IMPORT extern' \
            'typedef float _Complex _Fcomplex;' 'typedef double _Complex _Dcomplex;' \
            'typedef long double _Complex _Lcomplex;' >"$here/microsoft.h"
        CL="-FI$here/microsoft.h" CC="$here/bin/clang-cl -clang:-fgnuc-version=12 -imsvc$mingw/include" \
            LDFLAGS="" PATH=$here/bin:$PATH build build_ext --force --build-lib "$here/clang-cl"
        ;;
    demo) on_windows -m lucid.demo --epochs 1 ;;
    tests) on_windows -m pytest -q -o "pythonpath=build/ports/windows/lib ." -m "not download and not slow" "$@" ;;
    *) echo "a step must be wheel, clang-cl, demo or tests, got $step" >&2 && exit 2 ;;
    esac
done
