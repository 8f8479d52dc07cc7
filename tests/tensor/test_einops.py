"""Patterns are judged by the einops package, and by NumPy's einsum."""

import einops as oracle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid import einops
from tests.support import assert_close, check_gradients, leaf, noise

X = noise(1, 2, 4, 1, 6)


@pytest.mark.parametrize(
    ("name", "pattern", "options"),
    [
        ("rearrange", "a b c d -> (d a) c b", {}),
        ("rearrange", "a (b p) () (d q) -> a (b d) (q p) 1", {"p": 2, "d": 2}),
        ("rearrange", "a ... d -> d (... a)", {"a": 2}),
        ("rearrange", "a b 1 d ... -> ... d b a", {}),
        ("rearrange", "... -> (...)", {}),
        ("reduce", "a (b 2) c (d 3) -> d b a", {"reduction": "max"}),
        ("reduce", "a ... -> () a", {"reduction": "mean"}),
        ("reduce", "... d -> ...", {"reduction": "prod"}),
        ("reduce", "a b c d ->", {"reduction": "sum"}),
        ("reduce", "a b c d -> d c b a", {"reduction": "min"}),
        ("reduce", "a b c d -> b", {"reduction": lambda x, axes: (x * x).sum(axes)}),
        ("repeat", "a b c d -> (n a) (b 2) d c 2", {"n": 3}),
        ("repeat", "... 1 d -> d new ...", {"new": 2}),
    ],
)
def test_value_and_gradient(name, pattern, options):
    function, x = getattr(einops, name), leaf(X)
    expected = getattr(oracle, name)(X, pattern, **options)
    assert_close(function(x, pattern, **options), expected)
    assert_close(function(list(x), pattern, **options), expected)
    check_gradients(lambda: function(x, pattern, **options), x)


@pytest.mark.parametrize(
    ("name", "pattern", "options", "message"),
    [
        ("rearrange", "a b c -> c b a", {}, "must have 3 axes, got 4"),
        ("rearrange", "a b c d -> a b c", {}, "d must be on the right too"),
        ("rearrange", "a b c d -> a b c d e", {}, "e must be on the left too"),
        ("rearrange", "a a c d -> a c d", {}, "a appears twice"),
        ("rearrange", "a (b p) c d -> a b p c d", {}, "all but one of b, p"),
        ("rearrange", "a (b p) c d -> a b p c d", {"p": 3}, "a multiple of 3, got 4"),
        ("rearrange", "a b c d -> d c b a", {"a": 3}, "must be 3, got 2"),
        ("rearrange", "a b c d -> d c b a", {"z": 3}, "no axis z"),
        ("rearrange", "a b c d -> ((a b) c) d", {}, "not allowed"),
        ("rearrange", "a b c d -> (a b c d", {}, "not closed"),
        ("rearrange", "a b c d -> a b c d ...", {}, "on the left"),
        ("rearrange", "a b c d", {}, "one ->"),
        ("reduce", "a b c d -> a", {"reduction": "median"}, "reduction must be one of"),
        ("repeat", "a b c d -> a b c d n", {}, "size of n must be given"),
    ],
)
def test_what_einops_refuses_is_refused(name, pattern, options, message):
    with pytest.raises((oracle.EinopsError, ValueError)):
        getattr(oracle, name)(X, pattern, **options)
    with pytest.raises(ValueError, match=message):
        getattr(einops, name)(lucid.tensor(X), pattern, **options)


@given(st.data())
def test_random_contractions(data):
    sizes = {"a": 2, "b": 3, "c": 2, "d": 1}
    terms = data.draw(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4))
    output = data.draw(st.permutations(sorted(set("".join(terms)))))[: data.draw(st.integers(0, 3))]
    pattern = ",".join(terms) + data.draw(st.sampled_from(["", "->" + "".join(output)]))
    arrays = [noise(i, *[sizes[name] for name in term]) for i, term in enumerate(terms)]
    leaves = [leaf(x) for x in arrays]
    assert_close(einops.einsum(pattern, *leaves), np.einsum(pattern, *arrays))
    check_gradients(lambda: einops.einsum(pattern, *leaves), *leaves)


@pytest.mark.parametrize(
    ("pattern", "letters", "shapes"),
    [
        ("batch i dim, batch j dim -> batch i j", "bid,bjd->bij", [(2, 3, 4), (2, 5, 4)]),
        ("row, col -> row col", "i,j->ij", [(2,), (3,)]),
        ("dim, dim ->", "i,i->", [(3,), (3,)]),
        ("ij, jk -> ik", "ij,jk->ik", [(2, 3), (3, 4)]),
        ("... in_, out in_ -> ... out", "...i,oi->...o", [(2, 3, 4), (5, 4)]),
        ("...ij,...jk", "...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("ij,ij->i", "ij,ij->i", [(2, 1), (2, 3)]),
    ],
)
def test_einsum_reads_words_letters_and_ellipses(pattern, letters, shapes):
    arrays = [noise(i, *shape) for i, shape in enumerate(shapes)]
    assert_close(einops.einsum(pattern, *arrays), np.einsum(letters, *arrays))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("ij,ij->ij", "axis i must have one size"),
        ("ij,jk->iz", "z must be on the left"),
        ("ij->i", "needs 1 tensors, got 2"),
        ("ijk,jk->i", "tensor 0 must have axes i j k"),
    ],
)
def test_bad_einsum(pattern, message):
    with pytest.raises(ValueError, match=message):
        einops.einsum(pattern, lucid.ones(2, 3), lucid.ones(3, 4))
