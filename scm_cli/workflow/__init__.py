"""Whole jobs, put together from the other packages. This is the Python interface."""
