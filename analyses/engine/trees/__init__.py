"""The search for networks with tree ensembles."""
