"""PsN's `.scm` files and command lines, put into the terms of our own config."""
