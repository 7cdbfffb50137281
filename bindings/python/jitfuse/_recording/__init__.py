"""Runs a function on stand-ins until one run has recorded all that it does."""
