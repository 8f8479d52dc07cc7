"""Training steps on the CPU and on Apple's GPU, beside PyTorch's: `python -m bench.gpu`.

Both libraries run the same code from the same weights, each device in a process of its own. The
loss after three steps must agree with that of lucid's CPU, so this also tests the device.
"""

import argparse
import importlib
import importlib.util
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from bench.machine import cpu_name

CLASSES, CHECKED_STEPS, TOLERANCE = 100, 3, 2e-3


def lstm(torch, width, batch, draws):
    nn, rnn = torch.nn, torch.nn.utils.rnn
    model = nn.ModuleList([nn.LSTM(width, width, 2), nn.Linear(width, CLASSES)])
    lengths = draws.integers(20, 51, batch).tolist()

    def scores(x):
        return model[1](model[0](rnn.pack_padded_sequence(x, lengths, False, False))[1][0][-1])

    return model, scores, (50, batch, width)


def cnn(torch, width, batch, draws):
    nn, layers, inputs = torch.nn, [], 3
    for outputs in width // 8, width // 4, width // 2:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
        inputs = outputs
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(inputs * 16, CLASSES))
    return model, model, (batch, 3, 32, 32)


def transformer(torch, width, batch, draws):
    nn, heads = torch.nn, max(width // 64, 1)
    layers = [
        nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, batch_first=True) for _ in range(4)
    ]
    model = nn.Sequential(*layers, nn.Linear(width, CLASSES))
    return model, lambda x: model(x).mean(1), (batch, 128, width)


MODELS = {"Packed LSTM": lstm, "CNN": cnn, "Transformer": transformer}


def measure(package, device, name, options):
    """The median seconds of a step, and the loss of the last checked one."""
    torch, draws = importlib.import_module(package), np.random.default_rng(0)
    model, scores, shape = MODELS[name](torch, options.width, options.batch, draws)
    for weight in model.parameters():
        if weight.ndim > 1:
            values = draws.standard_normal(weight.shape) / np.sqrt(weight[0].numel())
            weight.data.copy_(torch.tensor(values))
        elif weight.std() > 0:
            weight.data.zero_()
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 1e-4, eps=1e-5)
    x = torch.tensor(draws.standard_normal(shape, np.float32), device=device)
    labels = torch.tensor(draws.integers(0, CLASSES, options.batch), device=device)

    def step():
        start = time.perf_counter()
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(scores(x), labels)).backward()
        optimizer.step()
        if device == "mps":
            torch.mps.synchronize()
        return time.perf_counter() - start, loss

    loss, times = [step() for _ in range(CHECKED_STEPS)][-1][1].item(), []
    while len(times) < 3 or sum(times) < options.seconds:
        times.append(step()[0])
    return statistics.median(times), loss


def has_mps(package):
    return importlib.import_module(package).backends.mps.is_available()


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--width", type=int, default=512, help="a multiple of 8; default: 512")
    parser.add_argument("--batch", type=int, default=64, help="default: 64")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each figure; default: 3")
    options = parser.parse_args()
    if importlib.util.find_spec("mlx") is None:
        sys.exit("error: this needs MLX; run: pip install 'lucid-cpu[gpu]'")

    columns = {"lucid, CPU": ("lucid.torch", "cpu"), "lucid, GPU": ("lucid.torch", "mps")}
    if importlib.util.find_spec("torch") is not None:
        columns["PyTorch, CPU"] = "torch", "cpu"
        if apart(has_mps, "torch"):
            columns["PyTorch, MPS"] = "torch", "mps"
    metal = "Metal" if apart(has_mps, "lucid.torch") else "no Metal"
    print(f"{cpu_name()}, {metal}; width {options.width}, batch {options.batch}\n")
    print("| Training step |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    wrong = []
    for name in MODELS:
        found = {title: apart(measure, *where, name, options) for title, where in columns.items()}
        print(f"| {name} |", " | ".join(f"{x * 1e3:,.1f} ms" for x, _ in found.values()), "|")
        expected = found["lucid, CPU"][1]
        wrong += [
            f"{name} on {title} reached a loss of {loss}, not {expected}"
            for title, (_, loss) in found.items()
            if not abs(loss - expected) <= TOLERANCE * expected
        ]
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
