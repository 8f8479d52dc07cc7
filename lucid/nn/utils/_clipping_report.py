"""What a clipping policy found and did."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, SupportsFloat

from lucid._base.arrays import Array

__all__ = ["ClippingReport"]


class ClippingReport:
    """The gradients that a `GradientClipping` covered, before it clipped them. Prints as a table.

    A parameter without a name goes by its position in the list: "0", "1" and so on.
    """

    def __init__(
        self,
        names: Sequence[str] | None,
        positions: Sequence[int],
        total_norm: SupportsFloat,
        norms: Array,
        ratios: Array | None,
        clipped: Array,
    ) -> None:
        # Most reports are never read, so the tables by name are made on demand.
        self._total_norm = total_norm
        self._names, self._positions = names, positions
        self._norms, self._ratios, self._clipped = norms, ratios, clipped

    def _by_name(self, values: Array) -> dict[str, Any]:
        names = [str(i) if self._names is None else self._names[i] for i in self._positions]
        return dict(zip(names, values.tolist(), strict=True))

    @cached_property
    def total_norm(self) -> float:
        """The norm of the gradients as one vector."""
        return float(self._total_norm)

    @cached_property
    def norms(self) -> dict[str, float]:
        """The norm of each gradient."""
        return self._by_name(self._norms)

    @cached_property
    def norm_ratios(self) -> dict[str, float]:
        """Each gradient's norm over its parameter's; empty unless the policy computes them."""
        return {} if self._ratios is None else self._by_name(self._ratios)

    @cached_property
    def clipped(self) -> tuple[str, ...]:
        """The names of the parameters whose gradient was scaled or clamped."""
        return tuple(name for name, flag in self._by_name(self._clipped).items() if flag)

    def __repr__(self) -> str:
        clipped = set(self.clipped)
        columns = [
            ["parameter", *self.norms, "total"],
            ["norm", *(f"{norm:.4g}" for norm in [*self.norms.values(), self.total_norm])],
            ["clipped", *("yes" if name in clipped else "no" for name in self.norms)],
        ]
        columns[-1].append(f"{len(clipped)} of {len(self.norms)}")
        if self.norm_ratios:
            columns.insert(2, ["norm ratio", *(f"{r:.4g}" for r in self.norm_ratios.values()), ""])
        widths = [max(map(len, column)) for column in columns]
        return "\n".join(
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in zip(*columns, strict=True)
        )
