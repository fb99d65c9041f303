"""Covariate model building for population PK/PD."""

__version__ = "0.1.0"
