"""What every layer builds on: dtypes, checks, axes, settings, modes and the generator."""
