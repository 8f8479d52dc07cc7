"""Autograd: the one gate that ops pass, the graph that it records, and the backward pass."""
