"""Forecast the Pacific's surface temperature six months ahead, with its uncertainty.

The data are the monthly means of the Niño 1+2 region, off Peru, from 1950 to 2010. They come from
NOAA's National Weather Service, are in the public domain, and ship with statsmodels.

A GRU reads the past year and gives a Student's t distribution for each coming month. It learns
from the years before 1986, and the next ten choose when to stop. The rest score it against
two baselines: each calendar month's usual temperature, and that plus today's deviation from it.
"""

import argparse
import copy

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import elnino

import lucid
from lucid import Tensor, nn
from lucid.distributions import Distribution, Normal, StudentT
from lucid.nn import functional as F

PAST, AHEAD, FIRST_YEAR, TEST_YEAR, CHOOSING_YEARS = 12, 6, 1950, 1996, 10


class Forecaster(nn.Module):
    def __init__(self, width: int = 12) -> None:
        super().__init__()
        self.reader = nn.GRU(3, width, batch_first=True)
        self.head = nn.Linear(width, 3 * AHEAD)

    def forward(self, past: Tensor) -> StudentT:
        """From (batch, months, 3): each month's deviation and its place in the year."""
        states, _ = self.reader(past)
        carried, spread, tails = self.head(states[:, -1]).chunk(3, -1)
        mean = (carried + 0.5) * past[:, -1, :1]
        return StudentT(3 + F.softplus(tails) * 4, mean, F.softplus(spread))


def score(name: str, forecast: Distribution, truth: Tensor) -> None:
    draws = forecast.sample((1000,), generator=lucid.random.Generator(0))
    # The continuous ranked probability score: the mean error, less a credit for honest spread.
    crps = abs(draws - truth).mean() - abs(draws - draws.roll(1, 0)).mean() / 2
    low, high = np.quantile(draws.numpy(), [0.05, 0.95], 0)
    inside = ((truth >= low) & (truth <= high)).float().mean()
    surprise = -forecast.log_prob(truth).mean()
    print(f"{name:<12}{crps.item():>10.3f}{surprise.item():>18.3f}{inside.item():>18.0%}")


def plot(years: np.ndarray, truth: np.ndarray, draws: np.ndarray, lead: int, path: str) -> None:
    figure, axes = plt.subplots(figsize=(11, 4), layout="constrained")
    for share, alpha in ((0.9, 0.2), (0.5, 0.4)):
        low, high = np.quantile(draws, [0.5 - share / 2, 0.5 + share / 2], 0)
        axes.fill_between(
            years, low, high, color="C0", alpha=alpha, lw=0, label=f"{share:.0%} interval"
        )
    axes.plot(years, truth, "k", lw=1, label="measured")
    axes.set_title(f"Sea temperature off Peru, forecast {lead} months ahead in held-out years")
    axes.set(xlabel="year", ylabel="deviation from the month's mean (°C)")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=150, help="training steps")
    parser.add_argument(
        "--lead", type=int, default=3, choices=range(1, AHEAD + 1), help="months ahead, in the plot"
    )
    parser.add_argument("--plot", default="forecast.png", help="the picture to write")
    options = parser.parse_args()

    by_year = elnino.load_pandas().data.drop(columns="YEAR").to_numpy()
    known = TEST_YEAR - FIRST_YEAR
    deviations = (by_year - by_year[:known].mean(0)).ravel()
    season = np.arange(len(deviations)) * 2 * np.pi / 12
    features = np.stack([deviations, np.sin(season), np.cos(season)], -1).astype("float32")
    starts = np.arange(PAST, len(deviations) - AHEAD + 1)
    months = starts[:, None] + np.arange(AHEAD)
    past = lucid.tensor(features[starts[:, None] + np.arange(-PAST, 0)])
    future = lucid.tensor(features[months, 0])
    train, test = months[:, -1] < 12 * known, starts >= 12 * known

    lucid.random.seed(0)
    model = Forecaster()
    optimizer = lucid.optim.AdamW(model.parameters(), lr=0.01, weight_decay=1.0)
    split = 12 * (known - CHOOSING_YEARS)
    fit, choose = months[:, -1] < split, train & (starts >= split)
    least, best = np.inf, model
    for _ in range(options.steps):
        optimizer.zero_grad()
        (-model(past[fit]).log_prob(future[fit]).mean()).backward()
        optimizer.step()
        with lucid.no_grad():
            loss = -model(past[choose]).log_prob(future[choose]).mean().item()
        if loss < least:
            least, best = loss, copy.deepcopy(model)

    with lucid.no_grad():
        forecast = best(past[test])
    usual_spread = by_year[:known].std(0).astype("float32")[months[test] % 12]
    today = past[:, -1, :1]
    print(f"{test.sum()} held-out forecasts of {AHEAD} months; lower scores are better")
    print(f"{'':<12}{'CRPS (°C)':>10}{'-log likelihood':>18}{'in 90% interval':>18}")
    score("climatology", Normal(0, usual_spread), future[test])
    score("persistence", Normal(today[test], (future - today)[train].std(0)), future[test])
    score("GRU", forecast, future[test])

    shown = months[test, options.lead - 1]
    draws = forecast.sample((4000,))[..., options.lead - 1].numpy()
    plot(FIRST_YEAR + shown / 12, deviations[shown], draws, options.lead, options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
