"""Running a captured function from C. docs/compiling.md describes the passes."""
