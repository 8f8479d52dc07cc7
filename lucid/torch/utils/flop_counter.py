"""A counter that can be made and read, as training frameworks do, but not started."""

from typing import NoReturn

from lucid.torch._errors import missing_from, unsupported

__all__ = ["FlopCounterMode"]


class FlopCounterMode:
    """It has counted nothing, since entering it is refused."""

    def __init__(self, *args: object, **options: object) -> None:
        self.flop_counts: dict[str, dict[object, int]] = {}

    def __enter__(self) -> NoReturn:
        unsupported("counting with torch.utils.flop_counter.FlopCounterMode")

    def __exit__(self, *exception: object) -> None:
        pass

    def get_flop_counts(self) -> dict[str, dict[object, int]]:
        """Return the counts of each module."""
        return self.flop_counts

    def get_total_flops(self) -> int:
        """Return the sum of the counts."""
        return sum(self.flop_counts.get("Global", {}).values())


__getattr__ = missing_from("torch.utils.flop_counter")
