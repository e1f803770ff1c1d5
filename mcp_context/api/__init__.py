"""What callers may pass: the options of each operation, their schemas and the limits."""
