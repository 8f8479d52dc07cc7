# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False, embedsignature=True, embedsignature.format=clinic
# cython: freethreading_compatible=True
"""The one gate to the C kernels: it checks arguments, allocates results and releases the GIL."""

cimport numpy as cnp

import numpy as np  # no-cython-lint

cnp.import_array()

include "runtime.pxi"
include "memory.pxi"
include "arguments.pxi"
include "gemm.pxi"
include "packing.pxi"
include "activation.pxi"
include "array_lists.pxi"
include "attention.pxi"
include "channels_last.pxi"
include "conv.pxi"
include "crop.pxi"
include "cross_entropy.pxi"
include "ctc.pxi"
include "detection.pxi"
include "dropout.pxi"
include "embedding.pxi"
include "grad_clip.pxi"
include "image_norm.pxi"
include "layer_norm.pxi"
include "layouts.pxi"
include "within.pxi"
include "maps.pxi"
include "lines.pxi"
include "along.pxi"
include "pair_loss.pxi"
include "pixels.pxi"
include "pooling.pxi"
include "precision.pxi"
include "program.pxi"
include "recurrent.pxi"
include "frozen.pxi"
include "frozen_shortcuts.pxi"
include "resample.pxi"
include "roi.pxi"
include "scans.pxi"
include "crf.pxi"
include "decoding.pxi"
include "sequences.pxi"
include "softmax.pxi"
include "substitution.pxi"
include "update.pxi"
include "warp.pxi"
