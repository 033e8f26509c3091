"""Temporal logic and coefficient conformance on traces."""
