"""Builds lucid's two extensions: the kernels in every variant with their binding, and autograd.

docs/building.md lists the environment variables that it reads.
"""

import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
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
COMMON_FLAGS = ["-std=c11", "-fPIC", "-pthread", "-fvisibility=hidden", "-Icsrc"]
# -std=c11 alone would turn fused multiply-adds off.
C_FLAGS = ["-O2", "-ffp-contract=fast", "-fno-math-errno", "-Wall", "-Wextra", "-Wshadow"]
# On Arm, GCC would load so far ahead that the tiles' sums spill. Clang ignores the flag.
C_FLAGS += ["-fno-schedule-insns", "-Wno-ignored-optimization-argument"]
CYTHON_FLAGS = [
    "-fwrapv",
    "-fno-strict-aliasing",
    "-DNDEBUG",
    *(["-DPy_LIMITED_API=0x030B0000"] if LIMITED_API else []),
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]
X86_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}


def environment_flags(name: str) -> list[str]:
    return shlex.split(os.environ.get(name, ""))


def compiler_command() -> list[str]:
    compiler = environment_flags("CC") or shlex.split(sysconfig.get_config_var("CC"))
    return compiler + environment_flags("ARCHFLAGS")


def check_toolchain() -> None:
    if platform.system() == "Windows":
        raise SystemExit("lucid builds on Linux and macOS. On Windows, install it under WSL.")
    if shutil.which(compiler := compiler_command()[0]) is None:
        raise SystemExit(f"lucid needs GCC or Clang, but found no {compiler!r}. Set CC to one.")
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        raise SystemExit(f"lucid needs {header}. Debian and Ubuntu have it in python3-dev.")


@functools.cache
def has_x86_variants() -> bool:
    """Whether to add AVX2 and AVX-512. The compiler's target need not be this machine."""
    if os.environ.get("LUCID_BASELINE_ONLY") == "1":
        return False
    command = [*compiler_command(), "-E", "-dM", "-x", "c", os.devnull]
    return "__x86_64__" in subprocess.check_output(command, text=True)


def kernel_variants() -> dict[str, list[str]]:
    """The flags of each combination of instruction set and precision."""
    instruction_sets = {"baseline": [], **(X86_FLAGS if has_x86_variants() else {})}
    return {
        f"{isa}_f{bits}": [*flags, f"-DREAL_BITS={bits}", f"-DVARIANT={isa}_f{bits}"]
        for isa, flags in instruction_sets.items()
        for bits in (32, 64)
    }


def is_current(target: Path) -> bool:
    """Whether an object file is newer than every file that the compiler read to make it."""
    try:
        inputs = shlex.split(target.with_suffix(".d").read_text().replace("\\\n", " "))[1:]
        return all(os.stat(name).st_mtime <= target.stat().st_mtime for name in inputs)
    except OSError:
        return False


def compile_object(source: Path, variant: str, flags: list[str]) -> Path:
    command = [*compiler_command(), *COMMON_FLAGS, *flags, *environment_flags("CFLAGS")]
    if has_x86_variants():
        command.append("-DX86_VARIANTS")
    # The command is part of the path, so that other flags never meet stale objects.
    digest = hashlib.sha256(" ".join(command).encode()).hexdigest()[:8]
    target = Path("build/objects", f"{variant}-{digest}", source.parent.name, f"{source.stem}.o")
    if not is_current(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-MMD", "-c", str(source), "-o", str(target)], check=True)
    return target


def compile_cython(ext: Extension) -> Path:
    (translated,) = cythonize(
        [Extension(ext.name, ext.sources)], build_dir="build/cython", quiet=True
    )
    includes = [f"-isystem{sysconfig.get_path('include')}", f"-isystem{numpy.get_include()}"]
    # The binding is large and spends its time in the kernels.
    level = "-O1" if ext.name == BINDING else "-O2"
    return compile_object(Path(translated.sources[0]), "cython", [level, *CYTHON_FLAGS, *includes])


def extension(name: str, *other_sources: Path) -> Extension:
    source = Path(*name.split(".")).with_suffix(".pyx")
    depends = sorted(map(str, [*other_sources, *source.parent.glob("*.pxi")]))
    return Extension(name, [str(source)], depends=depends, py_limited_api=LIMITED_API)


class BuildVariants(build_ext):
    """Compiles in parallel, and only what has changed. `LUCID_WERROR=1` makes warnings errors."""

    def build_extension(self, ext: Extension) -> None:
        check_toolchain()
        flags = C_FLAGS + (["-Werror"] if os.environ.get("LUCID_WERROR") == "1" else [])
        with ThreadPoolExecutor(os.cpu_count()) as workers:
            jobs = [workers.submit(compile_cython, ext)]
            for source in sorted(Path(name) for name in ext.depends if name.endswith(".c")):
                variants = kernel_variants() if source.parent.name == "kernels" else {"common": []}
                jobs += [
                    workers.submit(compile_object, source, variant, flags + variant_flags)
                    for variant, variant_flags in variants.items()
                ]
            objects = [str(job.result()) for job in jobs]

        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        on_macos = platform.system() == "Darwin"
        shared = ["-bundle", "-undefined", "dynamic_lookup"] if on_macos else ["-shared"]
        link = [*compiler_command(), *shared, "-pthread", *environment_flags("LDFLAGS")]
        subprocess.run([*link, *objects, "-lm", "-o", str(library)], check=True)


setup(
    ext_modules=[extension(BINDING, *Path("csrc").glob("*/*")), extension(ENGINE)],
    cmdclass={"build_ext": BuildVariants},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
