"""The YAML file that describes a search."""
