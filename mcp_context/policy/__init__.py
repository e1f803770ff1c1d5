"""What to take out of a request, and when. No I/O."""
