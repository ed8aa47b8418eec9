"""The algorithms, one to a file. They see blocks of rows, never file formats.

A solver is a generator: it updates a `State` and yields a `Report` after each pass over the data.
"""
