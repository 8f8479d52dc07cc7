"""Where pickles of the released `Decoded` look for it."""

from lucid.decoding import Decoded

__all__ = ["Decoded"]
