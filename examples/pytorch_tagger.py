"""A plain PyTorch program: a bidirectional LSTM puts the spaces back into English text.

python -m lucid.torch examples/pytorch_tagger.py    # on lucid
python examples/pytorch_tagger.py                   # on PyTorch, if that is installed
"""

import argparse
import re
import time
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.utils.data import DataLoader

Sample = tuple[torch.Tensor, torch.Tensor]


def read_samples() -> list[Sample]:
    """The letters of each line of Python's manual, and whether a word starts at each."""
    samples = []
    for line in dict.fromkeys("\n".join(topics.values()).lower().splitlines()):
        if words := re.findall("[a-z]+", line):
            letters = [ord(letter) - ord("a") for letter in "".join(words)]
            starts = [float(place == 0) for word in words for place in range(len(word))]
            samples.append((torch.tensor(letters), torch.tensor(starts)))
    return samples


def collate(samples: list[Sample]) -> tuple[PackedSequence, torch.Tensor]:
    letters, starts = zip(*sorted(samples, key=lambda sample: -len(sample[0])), strict=True)
    return pack_sequence(letters), pack_sequence(starts).data


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(26, 32)
        self.lstm = nn.LSTM(32, 96, bidirectional=True)
        self.head = nn.Linear(192, 1)

    def forward(self, letters: PackedSequence) -> torch.Tensor:
        output, _ = self.lstm(PackedSequence(self.embedding(letters.data), letters.batch_sizes))
        return self.head(output.data).squeeze(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--epochs", type=int, default=3, help="default: 3")
    epochs = parser.parse_args().epochs

    torch.manual_seed(0)
    samples = read_samples()
    held_out, answers = collate(samples[::10])
    training = [sample for number, sample in enumerate(samples) if number % 10]
    loader = DataLoader(training, batch_size=32, shuffle=True, collate_fn=collate)
    model = Tagger()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    print(f"Guessing no spaces is right at {1 - answers.mean().item():.1%} of held-out letters.")

    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        for letters, starts in loader:
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(model(letters), starts).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        seconds = time.perf_counter() - start
        with torch.no_grad():
            right = ((model(held_out) > 0) == answers.bool()).float().mean().item()
        print(f"epoch {epoch}: {right:.1%} right, {seconds:.1f} s")


if __name__ == "__main__":
    main()
