"""An archive of dated surveys, and the comparisons that it still needs."""
