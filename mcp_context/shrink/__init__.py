"""Folding, pruning, truncating and compacting, over a format-neutral view. No I/O."""
