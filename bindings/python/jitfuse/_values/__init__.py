"""The values of a program under construction, and the ops, views and writes that make one from another."""
