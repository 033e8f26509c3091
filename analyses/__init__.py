"""Whether it holds: every check, and the evidence record that it returns."""
