"""What `replay` found, as a table and as a page."""
