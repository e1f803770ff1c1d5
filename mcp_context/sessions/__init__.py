"""Conversations in memory: matching an array to what is stored, and storing what a call changed."""
