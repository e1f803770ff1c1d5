"""Finding and reading what is stored."""
