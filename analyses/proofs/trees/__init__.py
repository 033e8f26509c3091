"""The checker for networks with tree ensembles. docs/certificate-format.md gives its rules."""
