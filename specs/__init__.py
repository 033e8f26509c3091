"""What must hold: errors, expressions, VNN-LIB, plans and tables."""
