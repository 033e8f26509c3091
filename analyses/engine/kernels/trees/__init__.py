"""The kernel for tree ensembles, which is compiled apart from those for networks."""
