"""Covariates, their effects on parameters, and the control streams that have these effects."""
