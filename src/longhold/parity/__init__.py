"""Parity: what lets one copy of an object heal itself, and lets any range of it be checked.

encoder        computes the parity file while an object is written
parity_file    reads a parity file, which may itself be damaged
healer         gives the checked bytes of an object, and reconstructs its bad blocks
reed_solomon   the arithmetic
stored         writes, checks and heals an object whose parity file is beside it in a store
embedded       the same for a tar file on tape, whose parity file is its last member
"""
