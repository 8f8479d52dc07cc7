"""Refuses cycles among the Python modules and among the C files.

Imports inside functions and for type checking count. A C file depends on the headers that it
includes and on the files that define the functions it calls. `make lint` runs it.
"""

import graphlib
import re
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).resolve().parent.parent
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
DEFINITION = re.compile(
    r"^(?!INLINE|static|typedef)\w[\w *]*?(KERNEL\(\w+\)|\w+)\([^;{]*\) \{", re.MULTILINE
)
NAME = re.compile(r"KERNEL\(\w+\)|\w+")


def python_dependencies() -> dict[str, set[str]]:
    graph = grimp.build_graph("lucid", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # What the front door loads on first use may import it; it names those only for type checkers.
    at_run_time = grimp.build_graph("lucid", exclude_type_checking_imports=True, cache_dir=None)
    return imports | {"lucid": at_run_time.find_modules_directly_imported_by("lucid")}


def c_dependencies(folder: Path) -> dict[str, set[str]]:
    sources = {
        path.relative_to(folder).as_posix(): COMMENT.sub("", path.read_text(encoding="utf-8"))
        for path in folder.glob("*/*.[ch]")
    }
    programs = {name: text for name, text in sources.items() if name.endswith(".c")}
    homes = {each: name for name, text in programs.items() for each in DEFINITION.findall(text)}
    dependencies = {name: set(INCLUDE.findall(text)) for name, text in sources.items()}
    for name, text in programs.items():
        dependencies[name] |= {homes[x] for x in NAME.findall(text) if x in homes} - {name}
    return dependencies


def find_cycle(dependencies: dict[str, set[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


if __name__ == "__main__":
    cycles = map(find_cycle, (python_dependencies(), c_dependencies(ROOT / "csrc")))
    if found := [" -> ".join(cycle) for cycle in cycles if cycle]:
        sys.exit("\n".join(f"cycle: {each}" for each in found))
