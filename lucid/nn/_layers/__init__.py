"""The layers of `lucid.nn`, one family to a file."""
