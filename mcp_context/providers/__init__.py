"""What providers say about their models, their errors and their answers."""
