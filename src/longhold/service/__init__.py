"""Every operation of the archive, written once with its permission and its audit line.

The commands, the Python API, the HTTP API, the web pages and the NLDS protocol all call these functions.
`operation.py` shows how to add one. Whatever a caller may not read is reported as if it did not exist.
"""
