"""The report of a search, made from its folder alone."""
