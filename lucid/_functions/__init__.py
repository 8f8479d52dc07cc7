"""The functions at the top level of `lucid`, by topic."""
