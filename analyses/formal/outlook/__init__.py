"""What can still be said of a requirement that ran out of time. None of it makes a pass."""
