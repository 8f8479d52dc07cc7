import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import data, random
from lucid.nn import init


def filled(fill):
    def call(**options):
        weight = lucid.empty(4, 6)
        fill(weight, **options)
        return weight

    return call


def shuffled_batches(**options):
    return [batch.tolist() for batch in data.DataLoader(range(20), 5, True, **options)]


DRAWS = {
    "rand": lambda **o: random.rand(2, 3, **o),
    "randn": lambda **o: random.randn(2, 3, **o),
    "uniform": lambda **o: random.uniform(1, 2, 5, **o),
    "normal": lambda **o: random.normal(lucid.ones(4), 2.0, **o),
    "randint": lambda **o: random.randint(0, 99, 9, **o),
    "permutation": lambda **o: random.permutation(20, **o),
    "bernoulli": lambda **o: random.bernoulli([0.5] * 40, **o),
    "multinomial": lambda **o: random.multinomial([1.0] * 20, 9, **o),
    **{
        f"init.{name}": filled(getattr(init, name))
        for name in sorted({*init.__all__} - {"calculate_gain", "constant"})
        if "generator" in getattr(init, name).__annotations__
    },
    "RandomSampler": lambda **o: list(data.RandomSampler(range(20), **o)),
    "SubsetRandomSampler": lambda **o: list(data.SubsetRandomSampler(range(20), **o)),
    "WeightedRandomSampler": lambda **o: list(data.WeightedRandomSampler([1] * 20, 9, **o)),
    "LengthBucketSampler": lambda **o: list(data.LengthBucketSampler(range(20), 2, **o)),
    "random_split": lambda **o: list(data.random_split(range(20), [10, 10], **o)[0]),
    "DataLoader": shuffled_batches,
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@each_draw
def test_a_generator_gives_the_numbers_of_its_seed_and_spares_the_librarys(draw):
    random.seed(7)
    expected = [np.asarray(draw()) for _ in range(2)]
    before, generator = random.get_state(), random.Generator(7)
    np.testing.assert_array_equal([np.asarray(draw(generator=generator)) for _ in "12"], expected)
    assert not np.array_equal(*expected)
    assert random.get_state() == before


@each_draw
def test_other_things_are_no_generators(draw):
    with pytest.raises(TypeError, match=r"generator must be a lucid\.random\.Generator or None"):
        draw(generator=np.random.default_rng(0))


@pytest.mark.parametrize(
    "twin_of",
    [
        copy.copy,
        copy.deepcopy,
        lambda g: pickle.loads(pickle.dumps(g)),
        lambda g: random.Generator().manual_seed(3).set_state(g.get_state()),
    ],
)
def test_a_copy_goes_on_by_itself(twin_of):
    generator = random.Generator(3)
    random.rand(3, generator=generator)
    twin = twin_of(generator)
    assert twin.initial_seed() == 3
    first, second = (random.rand(5, generator=each).tolist() for each in (generator, twin))
    assert first == second


def test_a_generator_without_a_seed_tells_the_one_it_took():
    generator = random.Generator()
    assert generator.initial_seed() != random.Generator().initial_seed()
    assert generator.get_state() == random.Generator(generator.initial_seed()).get_state()


def test_refused_calls_leave_a_generator_as_it_was():
    generator = random.Generator(1)
    with pytest.raises(ValueError, match="state must come from get_state"):
        generator.set_state({"state": 1})
    with pytest.raises(ValueError, match="seed must be at least 0"):
        generator.manual_seed(-1)
    with pytest.raises(ValueError, match="only one of seed and generator"):
        data.random_split(range(4), [2, 2], 0, generator=generator)
    assert generator.__getstate__() == random.Generator(1).__getstate__()
