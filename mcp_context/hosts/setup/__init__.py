"""Setting a host up, checking it, and taking it down again."""
