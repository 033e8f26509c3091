"""The statistical kinds of plan check, one module each."""
