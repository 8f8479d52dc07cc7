"""Forward and gradient rules, side by side, on NumPy arrays. `lucid._rules` has the contract."""
