"""Campaigns on black-box simulators."""
