"""Originals and decisions, on SQLite or PostgreSQL."""
