"""What callers may pass: the options of each operation, and their schemas."""
