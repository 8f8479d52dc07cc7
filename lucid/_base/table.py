"""Tables in plain text."""

from collections.abc import Sequence

__all__ = ["printable", "text_table"]

_Row = Sequence[str]


def printable(text: str) -> str:
    """The text on one line, with Python's escapes for characters that have no picture."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def text_table(
    header: _Row, rows: Sequence[_Row], footer: Sequence[_Row], text_columns: int
) -> str:
    """Three parts with rules between. The columns after `text_columns` are aligned right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows, *footer)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
    rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
    return "\n".join([lines[0], rule, *lines[1 : 1 + len(rows)], rule, *lines[1 + len(rows) :]])
