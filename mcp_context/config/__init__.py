"""The settings, and the one policy on tools and paths."""
