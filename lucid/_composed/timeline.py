"""The layouts of `lucid._ops.scans`, as padded batches with time first."""

from lucid._composed.sequences import running_steps, spread_rows
from lucid._tensor import Tensor

__all__ = ["Timeline"]


class Timeline:
    """`live` (steps, batch) tells which steps a pack has. It is None for a dense batch."""

    def __init__(
        self, x: Tensor, batch_sizes: Tensor | None, order: Tensor | None, batch_first: bool
    ) -> None:
        self.batch_first = batch_first
        self.live = None if batch_sizes is None else running_steps(batch_sizes, order, len(x))

    def padded(self, x: Tensor) -> Tensor:
        """The steps of `x` as (steps, batch, ...), with zeros for padding."""
        if self.live is None:
            return x.swapaxes(0, 1) if self.batch_first else x
        return spread_rows(x, self.live)

    def unpadded(self, x: Tensor) -> Tensor:
        return self.padded(x) if self.live is None else x[self.live]
