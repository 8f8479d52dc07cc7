"""lucid-dl's CSV files, also after a spreadsheet has saved them: a header, then an image a row."""

import codecs
import collections
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lucid._base.arrays import Array
from lucid.datasets._reading import Block, Layout, Notes, blaming

__all__ = ["read_csv"]

_DELIMITERS = ",;\t|"
_LABEL_NAMES = ("class", "label")
# What pandas calls the column of row numbers that it adds.
_UNNAMED = ("", "unnamed: 0")
_MOST_TITLE_LINES = 20
_BLOCK_VALUES = 1 << 17

# A line's number in the file, and its text.
Line = tuple[int, str]


class _Header(NamedTuple):
    """`columns` are the positions of the pixels, then of the label."""

    delimiter: str
    names: list[str]
    columns: list[int]


def _encoding(path: Path) -> str:
    with open(path, "rb") as file:
        return "utf-16" if file.read(2) in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig"


def _cells(line: Line, delimiter: str, width: int = 0) -> list[str]:
    """The line's cells, without empty ones at its end beyond the first `width`."""
    number, text = line
    try:
        row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number} is not CSV ({error})") from None
    cells = [cell.strip().strip("'") for cell in row]
    while len(cells) > width and not cells[-1]:
        cells.pop()
    return cells


def _pixel_columns(names: Sequence[str]) -> list[int]:
    """Names like pixel1, pixel2 tell the order and set other columns apart; any others cannot."""
    columns = [i for i, name in enumerate(names) if name not in (*_UNNAMED, *_LABEL_NAMES)]
    series = collections.defaultdict(list)
    for column in columns:
        if numbered := re.fullmatch(r"(\D*)(\d{1,9})", names[column]):
            series[numbered[1]].append((int(numbered[2]), column))
    longest = max(series.values(), key=len, default=[])
    if len(dict(longest)) > len(columns) / 2:
        return [column for _, column in sorted(longest)]
    return columns


def _read_header(lines: Iterator[Line], layout: Layout) -> _Header:
    """Skip any title, and read the first line that names a label and the pixels."""
    problem = "it has no header line with a column named 'class'"
    for line in itertools.islice(lines, _MOST_TITLE_LINES + 1):
        # NumPy writes a header as a comment, and a title put in front leaves the mark before it.
        bare = line[0], line[1].lstrip("\ufeff#")
        names, delimiter = max(((_cells(bare, d), d) for d in _DELIMITERS), key=lambda x: len(x[0]))
        folded = [name.casefold() for name in names]
        labels = [column for column, name in enumerate(folded) if name in _LABEL_NAMES]
        pixels = _pixel_columns(folded)
        if len(labels) == 1 and len(pixels) == layout.pixels:
            return _Header(delimiter, names, pixels + labels)
        if labels:
            problem = (
                f"the header on line {line[0]} must name 1 label and {layout.pixels} pixel "
                f"columns, got {len(labels)} and {len(pixels)}"
            )
    raise ValueError(problem)


def _parse_quickly(lines: Sequence[Line], header: _Header) -> Array | None:
    """The lines' values, if they are all plain rows of numbers."""
    texts = [text.rstrip(f"{header.delimiter} \n") for _, text in lines]
    try:
        values = np.loadtxt(
            texts, comments=None, delimiter=header.delimiter, quotechar='"', ndmin=2
        )
    except ValueError:
        return None
    return values[:, header.columns] if values.shape == (len(lines), len(header.names)) else None


def _parse_carefully(line: Line, header: _Header) -> list[float]:
    """One line's values, or an error that says what is wrong with it."""
    cells = _cells(line, header.delimiter, len(header.names))
    if len(cells) != len(header.names):
        raise ValueError(f"line {line[0]} must have {len(header.names)} values, got {len(cells)}")
    values = []
    for column in header.columns:
        cell = cells[column]
        try:
            values.append(float(cell if header.delimiter == "," else cell.replace(",", ".")))
        except ValueError:
            raise ValueError(
                f"line {line[0]} must have a number in column {header.names[column]!r}, "
                f"got {cell[:40]!r}"
            ) from None
    return values


def _parse(lines: Sequence[Line], header: _Header, layout: Layout) -> Block:
    values = _parse_quickly(lines, header)
    if values is None:
        values = np.array([_parse_carefully(line, header) for line in lines])
    limits = np.append(np.full(layout.pixels, 255), layout.classes - 1)
    fine = (values >= 0) & (values <= limits) & (values == np.floor(values))
    if not fine.all():
        row, place = np.argwhere(~fine)[0]
        raise ValueError(
            f"line {lines[row][0]} must have a whole number from 0 to {limits[place]} in column "
            f"{header.names[header.columns[place]]!r}, got {values[row, place]:.15g}"
        )
    table = values.astype(np.uint8)
    return Block(table[:, :-1].reshape(-1, *layout.shape), table[:, -1:])


def read_csv(path: Path, layout: Layout, notes: Notes) -> Iterator[Block]:
    """Read the file. It tells nothing of the official split."""
    with blaming(path), open(path, encoding=_encoding(path), errors="replace") as file:
        blank = f'{_DELIMITERS}" \n\xa0\x1a'
        lines = ((number, text) for number, text in enumerate(file, 1) if text.strip(blank))
        header = _read_header(lines, layout)
        is_empty = True
        while block := list(itertools.islice(lines, _BLOCK_VALUES // layout.pixels)):
            is_empty = False
            yield _parse(block, header, layout)
        if is_empty:
            raise ValueError("it has no rows below its header")
