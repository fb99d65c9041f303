"""What one fit can tell of relations that have not been fitted."""
