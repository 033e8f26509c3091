"""Proof certificates and their independent checker."""
