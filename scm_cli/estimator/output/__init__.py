"""The estimator's results, laid out as NONMEM's files are and marked as ours."""
