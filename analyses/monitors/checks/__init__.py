"""The kinds of plan check for monitors."""
