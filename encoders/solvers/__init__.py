"""The verification condition, and its forms for SMT and MILP solvers."""
