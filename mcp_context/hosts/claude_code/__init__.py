"""Claude Code: hooks archive and cut each result, and a mod folds old ones at a compaction."""
