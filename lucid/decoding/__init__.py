"""From a model's scores to sequences: beam search, sampling, CTC decoding and edit distance."""

from lucid.decoding._beam_search import beam_search
from lucid.decoding._ctc import ctc_beam_search, ctc_greedy_search
from lucid.decoding._decoded import Decoded
from lucid.decoding._edit_distance import edit_distance, edit_distances
from lucid.decoding._sampling import sample

__all__ = [
    "Decoded",
    "beam_search",
    "ctc_beam_search",
    "ctc_greedy_search",
    "edit_distance",
    "edit_distances",
    "sample",
]
