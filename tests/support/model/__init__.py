"""The model test: run steps on an archive and on dictionaries, and compare the two after each step.

`steps` has what users and the world can do, `expected` the dictionaries, and `checks` the comparisons.
`search` makes random sequences of steps. The archive is reached only through its Python API, and the
stores only through the format that docs/format.md describes.
"""
