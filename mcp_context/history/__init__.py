"""The store of originals and decisions, and the ways to search and read it."""
