"""Scores, robustness and ablations."""
