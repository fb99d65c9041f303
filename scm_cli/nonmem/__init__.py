"""NONMEM's file formats: control stream, abbreviated code, data set and output."""
