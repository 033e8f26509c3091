"""One grammar for properties, thresholds, equations and temporal logic."""
