"""Reduces requirements in an engineer's names and units to claims for the engine."""
