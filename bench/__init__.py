"""Benchmarks beside PyTorch and other peers. `python -m bench` prints the table."""
