"""How evidence is shown. Every report is a view of the record and runs no analysis."""
