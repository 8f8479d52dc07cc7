"""Calls of the ops that tests/tensor/table.py does not reach. Each module has a list, `ROWS`."""

from tests.tensor.table import Op


def row(name, function, *shapes, **options):
    """`function` gets a tensor for each shape, and returns a tensor or a sequence of them."""
    return Op(name, function, None, [list(shapes)], **options)
