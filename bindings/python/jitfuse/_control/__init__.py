"""Loops and branches: Python's `for`, jitfuse.cond and jitfuse.while_loop."""
