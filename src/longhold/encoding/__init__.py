"""Compression and encryption, which a store's settings may ask for.

keys           the key file, and the keys that are derived from it
age            the file format age v1, with ranged reads and a signature
frames         zstd in independent frames, with a seek table
codec          both together, as functions of bytes
stored         an encoded object in a store, with the parity of its stored bytes
identity_file  what a store says about its own encoding, and whether the settings agree with that
"""
