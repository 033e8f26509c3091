"""Statistics of a model on data."""
