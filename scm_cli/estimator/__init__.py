"""The built-in engine: a control stream goes in and NONMEM's files come out."""
