"""Runs captured requests again: `records` finds them, `run` judges each, `gate` gives a verdict."""
