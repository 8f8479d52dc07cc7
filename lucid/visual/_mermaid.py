"""Writing a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lucid._base.table import printable

__all__ = ["DIRECTIONS", "Flowchart"]

DIRECTIONS = ("LR", "RL", "TB", "TD", "BT")

# For each kind of node: its brackets, fill and outline.
_KINDS = {
    "data": ("([", "])", "#fff3c4", "#b08900"),
    "result": ("([", "])", "#ffd9d2", "#c0392b"),
    "weights": ("[", "]", "#d6e8ff", "#2f6fb5"),
    "layer": ("[", "]", "#ddf3df", "#3b8f4a"),
    "op": ("(", ")", "#ffffff", "#777777"),
}
_GROUP_STYLE = "fill:#8888881a,stroke:#999999"

# Even inside quoted labels, Mermaid reads Markdown, HTML, icons, formulas and directives.
_MARKUP = re.compile(
    r"""
    (?! [A-Za-z0-9 ,()] | (?<=[A-Za-z0-9]) [._] [A-Za-z0-9] ) [ -~]  # ASCII, but for the harmless.
    | ^[ ] | ^[0-9] (?=[0-9]*\))  # Markdown's code blocks and numbered lists.
    | (?<=www) \.                 # Its links.
    | (?<=direction) [ ]          # A statement that Mermaid finds anywhere in a line.
    | [ﬂ¶]                        # The marks behind which it hides escapes.
    """,
    re.VERBOSE,
)


def _escape(found: re.Match[str]) -> str:
    # Some versions undo escapes before they look for "$$", "\\n", "fa:" and their own marks. An
    # empty element keeps those apart.
    return f"#{ord(found[0])};" + ("<b></b>" if found[0] in "$\\:ﬂ¶" else "")


def _label(lines: Sequence[str]) -> str:
    return '"' + "<br/>".join(_MARKUP.sub(_escape, printable(line)) for line in lines if line) + '"'


class Flowchart:
    """Nodes, groups of them and arrows. Whatever a label holds is drawn as text."""

    def __init__(self, direction: str) -> None:
        self._direction = "TB" if direction == "TD" else direction
        self._lines: list[str] = []
        self._arrows: dict[str, None] = {}
        self._kinds: set[str] = set()
        self._indent = "  "

    def node(self, kind: str, *lines: str) -> str:
        """Add a node to the open group, and return its identifier."""
        name = f"n{len(self._lines)}"
        opening, closing, _, _ = _KINDS[kind]
        self._kinds.add(kind)
        self._lines.append(f"{self._indent}{name}{opening}{_label(lines)}{closing}:::{kind}")
        return name

    @contextmanager
    def group(self, title: str) -> Iterator[None]:
        """Put a frame around the nodes that are added meanwhile."""
        name, outer = f"g{len(self._lines)}", self._indent
        self._indent += "  "
        self._lines.append(f"{outer}subgraph {name}[{_label([title])}]")
        self._lines.append(f"{self._indent}direction {self._direction}")
        yield
        self._lines += [f"{outer}end", f"{outer}style {name} {_GROUP_STYLE}"]
        self._indent = outer

    def arrow(self, source: str, target: str) -> None:
        """Join two nodes, once."""
        if source != target:
            self._arrows[f"  {source} --> {target}"] = None

    def text(self) -> str:
        """The chart's source."""
        styles = [
            f"  classDef {kind} fill:{fill},stroke:{outline},color:#111111"
            for kind, (_, _, fill, outline) in _KINDS.items()
            if kind in self._kinds
        ]
        return "\n".join([f"flowchart {self._direction}", *self._lines, *self._arrows, *styles])
