"""The Judge step: the only code that gives an outcome and a basis."""
