"""Builds lucid's two extensions: the kernels in every variant with their binding, and autograd.

docs/building.md lists the environment variables that it reads.
"""

import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

BINDING, ENGINE = "lucid._kernels._native", "lucid._engine._native"
# Free-threaded Python has no limited API, and so gets a wheel of its own.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
ON_WINDOWS = platform.system() == "Windows"
# The folder of a Python for Windows, to build for it on another system.
WINDOWS_PYTHON = os.environ.get("LUCID_WINDOWS_PYTHON")
FOR_WINDOWS = ON_WINDOWS or bool(WINDOWS_PYTHON)
PYTHON_HEADERS = (
    Path(WINDOWS_PYTHON, "include") if WINDOWS_PYTHON else sysconfig.get_path("include")
)
COMMON_FLAGS = ["-std=c11", *([] if FOR_WINDOWS else ["-fPIC", "-pthread", "-fvisibility=hidden"])]
COMMON_FLAGS += ["-Icsrc"]
# Nothing unwinds through C. Windows and macOS insist on the tables; Linux saves 3% of the wheel.
if platform.system() == "Linux" and not FOR_WINDOWS:
    COMMON_FLAGS += ["-fno-asynchronous-unwind-tables"]
# -std=c11 alone would turn fused multiply-adds off.
C_FLAGS = ["-O2", "-ffp-contract=fast", "-fno-math-errno", "-Wall", "-Wextra", "-Wshadow"]
# On Arm, GCC would load so far ahead that the tiles' sums spill.
GCC_FLAGS = ["-fno-schedule-insns"]
# As with GCC, only the marked loops are unrolled.
CLANG_FLAGS = ["-fno-unroll-loops"]
CYTHON_FLAGS = [
    "-fwrapv",
    "-fno-strict-aliasing",
    "-DNDEBUG",
    "-DPy_LIMITED_API=0x030B0000" if LIMITED_API else "-DPy_GIL_DISABLED=1",
    *(["-DMS_WIN64="] if FOR_WINDOWS else []),
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]
X86_FLAGS = {
    # Few processors in use lack AVX2, so their kernels are built for size.
    "baseline": ["-Os", "-DCOMPACT"],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}

# The only kernels with a float64 variant for AVX-512; see csrc/runtime/kernel.h.
PRODUCTS = {"gemm", "gemm_blocks", "gemm_dots", "panels", "partial_sums", "tile", "transpose"}


def environment_flags(name: str) -> list[str]:
    text = os.environ.get(name, "")
    return shlex.split(text.replace("\\", "/") if ON_WINDOWS else text)


def compiler_command() -> list[str]:
    default = "clang-cl" if ON_WINDOWS else sysconfig.get_config_var("CC")
    return (environment_flags("CC") or shlex.split(default)) + environment_flags("ARCHFLAGS")


def is_clang_cl() -> bool:
    return any(Path(word).name.startswith("clang-cl") for word in compiler_command())


def compiler_with(flags: list[str]) -> list[str]:
    """The command for GCC's flags. To clang-cl some mean other things, unless they are marked."""
    if is_clang_cl():
        return [*compiler_command(), "-MD", *[f"-clang:{flag}" for flag in flags]]
    return compiler_command() + flags


def check_toolchain() -> None:
    if shutil.which(compiler := compiler_command()[0]) is None:
        wanted = "LLVM's clang-cl" if ON_WINDOWS else "GCC or Clang"
        raise SystemExit(f"lucid needs {wanted}, but found no {compiler!r}. Set CC to one.")
    if not (header := Path(PYTHON_HEADERS, "Python.h")).exists():
        raise SystemExit(f"lucid needs {header}. Debian and Ubuntu have it in python3-dev.")


@functools.cache
def has_x86_variants() -> bool:
    """Whether to add AVX2 and AVX-512. The compiler's target need not be this machine."""
    if os.environ.get("LUCID_BASELINE_ONLY") == "1":
        return False
    command = [*compiler_command(), "-E", "-Icsrc", "csrc/runtime/x86.c"]
    return "cpuid.h" in subprocess.check_output(command, text=True, errors="replace")


def variants_of(source: Path) -> dict[str, list[str]]:
    """The flags of each combination of instruction set and precision."""
    if source.parent.name != "kernels":
        return {"common": []}
    instruction_sets = X86_FLAGS if has_x86_variants() else {"baseline": []}
    return {
        f"{isa}_f{bits}": [*flags, f"-DREAL_BITS={bits}", f"-DVARIANT={isa}_f{bits}"]
        for isa, flags in instruction_sets.items()
        for bits in (32, 64)
        if (isa, bits) != ("avx512", 64) or source.stem in PRODUCTS
    }


def is_current(target: Path) -> bool:
    """Whether an object file is newer than every file that the compiler read to make it."""
    try:
        rule = target.with_suffix(".d").read_text("utf-8").partition(": ")[2]
        inputs = [name.replace("\\ ", " ") for name in re.findall(r"(?:\\ |\S){2,}", rule)]
        return all(os.stat(name).st_mtime <= target.stat().st_mtime for name in inputs)
    except OSError:
        return False


def compile_object(source: Path, variant: str, flags: list[str]) -> Path:
    flags = [*COMMON_FLAGS, *flags, *(["-DX86_VARIANTS"] if has_x86_variants() else [])]
    command = compiler_with(flags) + environment_flags("CFLAGS")
    # The command is part of the path, so that other flags never meet stale objects.
    digest = hashlib.sha256(" ".join(command).encode()).hexdigest()[:8]
    target = Path("build/objects", f"{variant}-{digest}", source.parent.name, f"{source.stem}.o")
    if not is_current(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        command = compiler_with([*flags, "-MMD", f"-MF{target.with_suffix('.d')}"])
        command += [*environment_flags("CFLAGS"), "-c", str(source), "-o", str(target)]
        subprocess.run(command, check=True)
    return target


def compile_cython(ext: Extension) -> Path:
    (translated,) = cythonize(
        [Extension(ext.name, ext.sources)], build_dir="build/cython", quiet=True
    )
    # NumPy's headers differ by system too.
    numpy_headers = (
        Path(WINDOWS_PYTHON, "Lib/site-packages/numpy/_core/include")
        if WINDOWS_PYTHON
        else numpy.get_include()
    )
    includes = [f"-isystem{PYTHON_HEADERS}", f"-isystem{numpy_headers}"]
    # The binding is large and spends its time in the kernels.
    level = "-O1" if ext.name == BINDING else "-O2"
    return compile_object(Path(translated.sources[0]), "cython", [level, *CYTHON_FLAGS, *includes])


def link(objects: list[str], library: Path) -> None:
    # In a file, since Windows limits the length of a command.
    listing = Path("build/objects", f"{library.parent.name}-{os.getpid()}.txt")
    listing.write_text("\n".join(objects), "utf-8")
    python_libraries = Path(WINDOWS_PYTHON or sys.base_prefix, "libs")
    if is_clang_cl():  # Python's header names its library.
        flags = ["-LD", f"-Fe{library}", "-link", f"-libpath:{python_libraries}", "-noimplib"]
        flags = ["-MD", "-fuse-ld=lld", *flags]
    elif FOR_WINDOWS:
        flags = ["-shared", f"-L{python_libraries}", "-lpython3", "-o", str(library)]
    else:
        on_macos = platform.system() == "Darwin"
        flags = ["-bundle", "-undefined", "dynamic_lookup"] if on_macos else ["-shared"]
        flags += ["-pthread", "-lm", "-o", str(library)]
    command = [*compiler_command(), f"@{listing}", *flags, *environment_flags("LDFLAGS")]
    subprocess.run(command, check=True)
    listing.unlink()


def extension(name: str, *other_sources: Path) -> Extension:
    source = Path(*name.split(".")).with_suffix(".pyx")
    depends = sorted(map(str, [*other_sources, *source.parent.glob("*.pxi")]))
    return Extension(name, [str(source)], depends=depends, py_limited_api=LIMITED_API)


class BuildVariants(build_ext):
    """Compiles in parallel, and only what has changed. `LUCID_WERROR=1` makes warnings errors."""

    def get_ext_filename(self, name: str) -> str:
        return f"{Path(*name.split('.'))}.pyd" if WINDOWS_PYTHON else super().get_ext_filename(name)

    def build_extension(self, ext: Extension) -> None:
        check_toolchain()
        flags = C_FLAGS + (["-Werror"] if os.environ.get("LUCID_WERROR") == "1" else [])
        version = subprocess.check_output([*compiler_command(), "--version"], text=True)
        flags += CLANG_FLAGS if "clang" in version else GCC_FLAGS
        with ThreadPoolExecutor(os.cpu_count()) as workers:
            jobs = [workers.submit(compile_cython, ext)]
            for source in sorted(Path(name) for name in ext.depends if name.endswith(".c")):
                jobs += [
                    workers.submit(compile_object, source, variant, flags + variant_flags)
                    for variant, variant_flags in variants_of(source).items()
                ]
            objects = [job.result().as_posix() for job in jobs]

        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        link(objects, library)


setup(
    ext_modules=[extension(BINDING, *Path("csrc").glob("*/*")), extension(ENGINE)],
    cmdclass={"build_ext": BuildVariants},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
