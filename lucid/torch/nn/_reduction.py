"""The names by which packages reach the handling of `reduction`."""

from lucid.torch.nn.functional._reductions import Old, checked_reduction

__all__: list[str] = []


def get_enum(reduction: str) -> int:
    return ("none", "mean", "sum").index(checked_reduction(None, None, reduction))


def legacy_get_string(size_average: Old, reduce: Old, emit_warning: bool = True) -> str:
    return checked_reduction(size_average, reduce, "mean")
