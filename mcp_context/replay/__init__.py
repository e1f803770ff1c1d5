"""Answers "what would this save me?" by sending a conversation's requests again, to a meter instead of a model."""
