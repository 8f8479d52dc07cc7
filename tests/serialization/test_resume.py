"""A run that is stopped and resumed from a checkpoint equals an unbroken one, bit for bit."""

import pytest

import lucid
from lucid import nn, optim
from lucid.nn import functional as F
from lucid.optim import lr_scheduler
from tests.serialization.samples import assert_same
from tests.support import ROOT, run_python

SETUPS = {
    "adamw": lambda p: (o := optim.AdamW(p, amsgrad=True), lr_scheduler.OneCycleLR(o, 0.05, 20)),
    "sgd": lambda p: (o := optim.SGD(p, 0.1, momentum=0.9), lr_scheduler.MultiStepLR(o, [2, 5])),
    "nadam": lambda p: (o := optim.NAdam(p), lr_scheduler.CosineAnnealingWarmRestarts(o, 2)),
}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 6)
        self.features = nn.Sequential(nn.Conv1d(6, 6, 3), nn.BatchNorm1d(6), nn.Dropout(0.3))
        self.lstm = nn.LSTM(6, 6, num_layers=2, batch_first=True, dropout=0.2)
        self.head = nn.Linear(6, 7)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        states, _ = self.lstm(self.features(self.embed(tokens).mT).mT)
        return self.head(states[:, -1])


class Run:
    def __init__(self, setup, seed):
        lucid.random.seed(seed)
        self.model = Model()
        self.optimizer, self.scheduler = SETUPS[setup](self.model.parameters())

    def train(self, steps):
        for _ in range(steps):
            tokens = lucid.random.randint(0, 7, (4, 5))
            self.optimizer.zero_grad()
            F.cross_entropy(self.model(tokens), tokens[:, 0]).backward()
            nn.utils.clip_grad_norm(self.model.parameters(), 0.5)
            self.optimizer.step()
            self.scheduler.step()
        return self

    def save(self, path):
        return lucid.save({**vars(self), "generator": lucid.random.get_state()}, path)

    def resume(self, path):
        checkpoint = lucid.load(path)
        for name, part in vars(self).items():
            part.load_state_dict(checkpoint[name])
        lucid.random.set_state(checkpoint["generator"])
        return self


@pytest.mark.parametrize("setup", SETUPS)
def test_resumed_run_equals_the_unbroken_one(path, setup):
    unbroken = lucid.load(Run(setup, seed=1).train(7).save(path))
    Run(setup, seed=1).train(3).save(path)
    resumed = lucid.load(Run(setup, seed=2).resume(path).train(4).save(path))
    assert_same(resumed, unbroken)


def test_run_resumes_in_another_process_on_another_number_of_threads(path):
    unbroken = lucid.load(Run("adamw", seed=1).train(7).save(path))
    Run("adamw", seed=1).train(3).save(path)
    code = f"""
        from tests.serialization.test_resume import Run
        Run("adamw", seed=2).resume({str(path)!r}).train(4).save({str(path)!r})
    """
    done = run_python(code, cwd=ROOT, LUCID_NUM_THREADS="3")
    assert done.returncode == 0, done.stderr
    assert_same(lucid.load(path), unbroken)
