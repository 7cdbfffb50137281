"""Reads Python's code and state: what a function can reach, and what a loop carries."""
