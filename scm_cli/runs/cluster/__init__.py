"""Runs jobs through SLURM or Grid Engine."""
