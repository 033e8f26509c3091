"""Detection of unknown errors from the coefficients of a physical model, fitted window by window."""
