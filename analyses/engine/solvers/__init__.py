"""Decides queries with z3 and HiGHS, on the encodings of `encoders.solvers`."""
