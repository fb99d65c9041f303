"""From expression graphs to machine code that works on one subject a vector lane."""
