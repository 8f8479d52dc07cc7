"""Cells written as Python loops, with the same code for lucid and PyTorch."""


def build(lib):
    """The classes for one library."""
    nn, ops = lib.nn, lib.module
    join = ops.concatenate if lib.is_lucid else ops.cat

    class LayerNormCell(nn.Module):
        def __init__(self, inputs, hidden):
            super().__init__()
            self.from_input = nn.Linear(inputs, 4 * hidden, bias=False)
            self.from_state = nn.Linear(hidden, 4 * hidden, bias=False)
            self.input_norm, self.state_norm = nn.LayerNorm(4 * hidden), nn.LayerNorm(4 * hidden)
            self.cell_norm = nn.LayerNorm(hidden)
            self.hidden = hidden

        def forward(self, x, state=None):
            h, c = state or [ops.zeros(x.shape[0], self.hidden)] * 2
            gates = self.input_norm(self.from_input(x)) + self.state_norm(self.from_state(h))
            i, f, g, o = gates.chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            return o.sigmoid() * self.cell_norm(c).tanh(), c

    class Loop(nn.Module):
        def __init__(self, cell):
            super().__init__()
            self.cell = cell

        def forward(self, x):
            state, outputs = None, []
            for step in x.unbind(0):
                state = self.cell(step, state)
                outputs.append(state[0])
            return ops.stack(outputs)

    class Decoder(nn.Module):
        """A GRU with additive or dot-product attention over `memory` (batch, source, hidden)."""

        def __init__(self, words, hidden, additive):
            super().__init__()
            self.embedding = nn.Embedding(words, hidden)
            self.query = nn.Linear(hidden, hidden, bias=False)
            self.key = nn.Linear(hidden, hidden)
            self.score = nn.Linear(hidden, 1, bias=False) if additive else None
            self.cell = nn.GRUCell(2 * hidden, hidden)
            self.out = nn.Linear(2 * hidden, words)

        def forward(self, tokens, memory, padding):
            keys, h, logits = self.key(memory), memory[:, 0], []
            for t in range(tokens.shape[1]):
                query = self.query(h)
                if self.score is None:
                    scores = keys @ query.unsqueeze(2)
                else:
                    scores = self.score((keys + query.unsqueeze(1)).tanh())
                weights = lib.functional.softmax(scores.squeeze(2).masked_fill(padding, -1e9), 1)
                context = (weights.unsqueeze(1) @ memory).squeeze(1)
                h = self.cell(join([self.embedding(tokens[:, t]), context], 1), h)
                logits.append(self.out(join([h, context], 1)))
            return ops.stack(logits, 1)

    return LayerNormCell, Loop, Decoder
