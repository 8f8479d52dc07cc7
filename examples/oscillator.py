"""Solves a differential equation with a network, by training on its own derivatives.

The equation is that of a damped spring, u'' + 2 d u' + w^2 u = 0 with u(0) = 1 and u'(0) = 0. The
network never sees the solution, only how far it is from obeying the equation.
"""

import argparse

import numpy as np

import lucid
from lucid import nn, optim
from lucid.autograd import grad

DAMPING, FREQUENCY, DURATION = 0.4, 3.0, 4.0


def exact(t: np.ndarray) -> np.ndarray:
    turning = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(turning * t) + DAMPING / turning * np.sin(turning * t))


class Solution(nn.Module):
    """A function of time that meets both initial conditions whatever its weights are."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        hidden = nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        self.network = nn.Sequential(*hidden, nn.Linear(width, 1))

    def forward(self, t: lucid.Tensor) -> lucid.Tensor:
        return 1 + (2 * t).tanh() ** 2 * self.network(t - DURATION / 2)


def residual(model: Solution, t: lucid.Tensor) -> lucid.Tensor:
    # Each row depends on its own time alone, so the gradient of a sum is each row's derivative.
    position = model(t)
    speed = grad(position.sum(), t, create_graph=True)
    acceleration = grad(speed.sum(), t, create_graph=True)
    return acceleration + 2 * DAMPING * speed + FREQUENCY**2 * position


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, got {options.steps}")

    lucid.random.seed(options.seed)
    model = Solution()
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    for step in range(1, options.steps + 1):
        t = lucid.random.uniform(0, DURATION, (128, 1), requires_grad=True)
        loss = residual(model, t).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 1000 == 0:
            print(f"step {step}: mean squared residual {loss:.2e}")

    times = lucid.linspace(0, DURATION, 400).unsqueeze(1)
    error = np.abs(model(times).numpy() - exact(times.numpy())).max()
    print(f"largest error against the exact solution: {error:.4f}")


if __name__ == "__main__":
    main()
