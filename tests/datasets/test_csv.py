import numpy as np
import pytest

from lucid.datasets import MNIST
from tests.datasets.files import assert_holds, contents, csv_rows, csv_text

IMAGES, LABELS = contents(MNIST, 4)
ROWS = csv_rows(IMAGES, LABELS)
HEADER, *BODY = ROWS


def with_cells(form, rows=BODY):
    return [[form.format(cell) for cell in row] for row in rows]


def with_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return rows


SPELLINGS = {
    "BOM": "\ufeff" + csv_text([row[-1:] + row[:-1] for row in ROWS]),
    "CRLF": csv_text(ROWS, end="\r\n"),
    "CR": csv_text(ROWS, end="\r"),
    "no last newline": csv_text(ROWS)[:-1],
    "semicolons": csv_text(ROWS, ";"),
    "tabs in UTF-16": csv_text(ROWS, "\t", "\r\n").encode("utf-16"),
    "spaces": csv_text(with_cells('"{}"', ROWS), ", "),
    "quotes": csv_text(with_cells('"{}"', ROWS)),
    "single quotes": csv_text(with_cells("'{}'", ROWS)),
    "header as a comment": "# " + csv_text(ROWS),
    "title before the BOM": "Digits\n\ufeff" + csv_text(ROWS),
    "decimals": csv_text([HEADER, *with_cells("{}.0")]),
    "decimal commas": csv_text([HEADER, *with_cells("{},0")], ";"),
    "blank rows": csv_text([[], HEADER, [" "], *BODY[:2], [""] * 785, *BODY[2:], []]),
    "title": "Digits; by class, exported 2024\n\n" + csv_text(ROWS),
    "title in Windows-1252": ("Données,,,\nsep=,\n" + csv_text(ROWS)).encode("cp1252"),
    "title that names the label": "class\n" + csv_text(ROWS),
    "letter case": csv_text(with_cell(0, -1, " Class ")),
    "label": csv_text(with_cell(0, -1, "LABEL")),
    "columns in another order": csv_text([row[::-1] for row in ROWS]),
    "other pixel names": csv_text([[*(f"{i % 28}x{i // 28}" for i in range(784)), "class"], *BODY]),
    "a column of notes": csv_text(
        [[*row, {0: "note 1", 2: '"a, b"'}.get(i, "")] for i, row in enumerate(ROWS)]
    ),
    "trailing delimiters": csv_text(ROWS, end=",,\n"),
    "row numbers": csv_text([[str(i - 1) if i else "", *row] for i, row in enumerate(ROWS)]),
}


def test_each_data_set_has_its_csv(tmp_path, kind):
    images, labels = contents(kind, 3)
    (tmp_path / f"{kind.__name__}.csv").write_text(csv_text(csv_rows(images, labels)))
    assert_holds(kind(tmp_path, test_size=0), images, labels)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(tmp_path, spelling):
    content = SPELLINGS[spelling]
    (tmp_path / "MNIST.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    assert_holds(MNIST(tmp_path, test_size=0), IMAGES, LABELS)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1251", "shift_jis"]
)
@pytest.mark.parametrize("rows", [ROWS, BODY], ids=["header", "no header"])
def test_any_encoding_reads_the_same(tmp_path, encoding, rows):
    (tmp_path / "mnist.CSV").write_text("Цифры\n" + csv_text(rows), encoding)
    assert_holds(MNIST(tmp_path, test_size=0), IMAGES, LABELS)


@pytest.mark.parametrize("place", [0, 784], ids=["label first", "label last"])
@pytest.mark.parametrize("corner", [0, 200])
@pytest.mark.parametrize(
    "options",
    [
        {"fmt": "%d", "delimiter": ","},
        {"fmt": "%d", "delimiter": "\t", "header": "Digits of 2024\n", "newline": "\r\n"},
        {"fmt": "%d,0", "delimiter": ";"},
        {"fmt": '"%d"', "delimiter": ", "},
        {"fmt": "%d", "delimiter": ",", "header": ",".join(map(str, range(785))), "comments": ""},
        {},
    ],
    ids=["plain", "title", "decimal commas", "quotes", "pandas", "NumPy"],
)
def test_without_a_header_the_values_tell_where_the_label_is(tmp_path, place, corner, options):
    images, labels = IMAGES.copy(), np.array([0, 0, 7, 1])
    images[:, 0, [0, -1], [0, -1]] = corner
    table = np.insert(images.reshape(4, -1), place, labels, 1)
    np.savetxt(tmp_path / "MNIST.csv", table, **options)
    assert_holds(MNIST(tmp_path, test_size=0), images, labels)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, BODY[0], [], BODY[1][1:]], "line 4 must have 785 values, got 784"),
        ([HEADER, BODY[0][1:]], "line 2 must have 785 values, got 784"),
        ([HEADER, *[BODY[0]] * 400, [*BODY[0], "1"]], "line 402 must have 785 values, got 786"),
        (with_cell(2, 4, "256"), "line 3 .* from 0 to 255 in column 'pixel5', got 256"),
        ([["Title"], *with_cell(2, 4, "-1")], "line 4 .* got -1"),
        (with_cell(1, 0, "0.5"), "line 2 must have a whole number .* got 0.5"),
        (with_cell(1, 0, "nan"), "line 2 .* got nan"),
        (with_cell(1, 0, ""), "line 2 must have a number in column 'pixel1', got ''"),
        (with_cell(1, 0, '"1,000"'), "line 2 .* got '1,000'"),
        (with_cell(1, 0, '"1'), "line 2 must have 785 values, got 1"),
        (with_cell(4, -1, "10"), "line 5 .* from 0 to 9 in column 'class', got 10"),
        (with_cell(4, -1, "cat"), "line 5 .* got 'cat'"),
        (
            [row[1:] for row in ROWS],
            "line 1 must name 1 label and 784 pixel columns, got 1 and 783",
        ),
        (with_cell(0, 0, "id"), "784 pixel columns, got 1 and 783"),
        (with_cell(0, -1, "digit"), "no header line with a column named 'class'"),
        ([row[1:] for row in BODY], "line 1 must be a header .* 784 pixels, got 784 values"),
        ([BODY[0][:400], *BODY], "line 1 must be a header .* got 400 values"),
        (with_cell(1, 4, "?")[1:], "line 1 must have a number in column '5', got '\\?'"),
        ([["3", *["0"] * 783, "4"]], "whether the label comes first or last"),
        ([[label, *["0"] * 784] for label in ("3", "10")], "line 2 .* column '1', got 10"),
        ([HEADER], "no rows"),
        ([], "no header"),
    ],
)
def test_faults_are_refused_with_their_line(tmp_path, rows, message):
    (tmp_path / "MNIST.csv").write_text(csv_text(rows))
    with pytest.raises(ValueError, match=rf"MNIST\.csv: .*{message}"):
        MNIST(tmp_path)
