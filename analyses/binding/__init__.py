"""The Bind step: turns the names in a plan into ports, axes, columns, time and independent units, or refuses."""
