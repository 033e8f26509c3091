"""Verify and validate ML components."""
