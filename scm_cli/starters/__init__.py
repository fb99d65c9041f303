"""A first config for a model, and a first model for a data set."""
