"""CSV files with an image a row, with or without a header, also as spreadsheets save them."""

import collections
import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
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
# A line with this many numbers is no title.
_FEWEST_ROW_NUMBERS = 8
# The encoding is told from the file's start, so that the file need not fit in memory.
_SAMPLE_BYTES = 1 << 16

# A line's number in the file, and its text.
Line = tuple[int, str]


class _Header(NamedTuple):
    """`columns` are the positions of the pixels, then of the label. Rows begin on line `start`."""

    delimiter: str
    names: list[str]
    columns: list[int]
    start: int


def _encoding(path: Path) -> str:
    from charset_normalizer import from_bytes

    with open(path, "rb") as file:
        match = from_bytes(file.read(_SAMPLE_BYTES)).best()
    if match is None:
        raise ValueError("it is not text")
    return match.encoding


def _lines(path: Path, encoding: str, start: int = 1) -> Iterator[Line]:
    """The lines from number `start` that are not blank."""
    blank = f'{_DELIMITERS}" \n\xa0\x1a'
    with open(path, encoding=encoding, errors="replace") as file:
        for number, text in itertools.islice(enumerate(file, 1), start - 1, None):
            # A title put in front of a file leaves the byte-order mark on a later line.
            if (text := text.lstrip("\ufeff")).strip(blank):
                yield number, text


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


def _number(cell: str, delimiter: str) -> float | None:
    try:
        return float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        return None


def _count_numbers(line: Line, delimiter: str) -> int:
    return sum(_number(cell, delimiter) is not None for cell in _cells(line, delimiter))


def _label_is_first(rows: Iterator[Line], delimiter: str, layout: Layout) -> bool:
    """Whether the labels open the rows or close them, as far as the values there tell.

    A corner pixel is nearly always 0, or else often larger than any label.
    """
    like_labels, all_fit = [0, 0], [True, True]
    for number, text in rows:
        text = text.strip(f"{delimiter} \n")
        for end, cell in enumerate((text.partition(delimiter)[0], text.rpartition(delimiter)[2])):
            value = _number("".join(_cells((number, cell), delimiter)), delimiter)
            fits = value in range(layout.classes)
            like_labels[end] += fits and value != 0
            all_fit[end] &= fits
    for end, other in (0, 1), (1, 0):
        alone_fits = all_fit[end] and not all_fit[other] and like_labels[end] > 0
        if like_labels[end] > 2 * like_labels[other] or (
            alone_fits and like_labels[end] >= like_labels[other]
        ):
            return end == 0
    raise ValueError(
        "it has no header, and its values do not tell whether the label comes first or last; "
        "add a header line with a column named 'class'"
    )


def _header_for_rows(
    first: Line, delimiter: str, layout: Layout, lines_from: Callable[[int], Iterator[Line]]
) -> _Header:
    """What the header of a file would say that begins with a row of numbers."""
    cells, width = _cells(first, delimiter), layout.pixels + 1
    if len(cells) != width:
        raise ValueError(
            f"line {first[0]} must be a header with a column named 'class', or have 1 label and "
            f"{layout.pixels} pixels, got {len(cells)} values"
        )
    # pandas numbers the columns that have no names.
    start = first[0] + (cells == [str(column) for column in range(width)])
    columns = list(range(width))
    if _label_is_first(lines_from(start), delimiter, layout):
        columns.append(columns.pop(0))
    return _Header(delimiter, [str(column + 1) for column in range(width)], columns, start)


def _read_header(lines_from: Callable[[int], Iterator[Line]], layout: Layout) -> _Header:
    """Skip any title, up to the line that names a label and the pixels, or else the first row."""
    problem = "it has no header line with a column named 'class'"
    table = None  # The first line that is too wide for a title.
    for line in itertools.islice(lines_from(1), _MOST_TITLE_LINES + 1):
        bare = line[0], line[1].lstrip("#")  # NumPy writes a header as a comment.
        names, delimiter = max(((_cells(bare, d), d) for d in _DELIMITERS), key=lambda x: len(x[0]))
        folded = [name.casefold() for name in names]
        labels = [column for column, name in enumerate(folded) if name in _LABEL_NAMES]
        pixels = _pixel_columns(folded)
        if len(labels) == 1 and len(pixels) == layout.pixels:
            return _Header(delimiter, names, pixels + labels, line[0] + 1)
        if labels:
            problem = (
                f"the header on line {line[0]} must name 1 label and {layout.pixels} pixel "
                f"columns, got {len(labels)} and {len(pixels)}"
            )
        if table is None:
            delimiter = max(f"{_DELIMITERS} ", key=functools.partial(_count_numbers, line))
            if _count_numbers(line, delimiter) >= max(_FEWEST_ROW_NUMBERS, len(names) / 4):
                table = line, delimiter
            elif len(names) > layout.pixels / 2:
                table = line, ""
    if table is None or not table[1]:
        raise ValueError(problem)
    return _header_for_rows(*table, layout, lines_from)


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
        if (value := _number(cell, header.delimiter)) is None:
            raise ValueError(
                f"line {line[0]} must have a number in column {header.names[column]!r}, "
                f"got {cell[:40]!r}"
            )
        values.append(value)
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
    with blaming(path):
        lines_from = functools.partial(_lines, path, _encoding(path))
        header = _read_header(lines_from, layout)
        lines = lines_from(header.start)
        is_empty = True
        while block := list(itertools.islice(lines, _BLOCK_VALUES // layout.pixels)):
            is_empty = False
            yield _parse(block, header, layout)
        if is_empty:
            raise ValueError("it has no rows below its header")
