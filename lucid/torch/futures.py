"""The results of `jit.fork`, which runs its function at once."""

from typing import Generic, TypeVar

from lucid.torch._errors import missing_from, unsupported

__all__ = ["Future", "wait_all"]

_T = TypeVar("_T")


class Future(Generic[_T]):
    """A result that is set once."""

    def __init__(self) -> None:
        self._results: list[_T] = []

    def set_result(self, result: _T) -> None:
        """Make it done."""
        if self._results:
            raise RuntimeError("this future has a result already")
        self._results.append(result)

    def done(self) -> bool:
        """Return whether it has its result."""
        return bool(self._results)

    def wait(self) -> _T:
        """Return the result."""
        return self._results[0] if self._results else unsupported("waiting for another thread")

    value = wait


def wait_all(futures: list[Future[_T]]) -> list[_T]:
    """Return the result of each."""
    return [future.wait() for future in futures]


__getattr__ = missing_from("torch.futures")
