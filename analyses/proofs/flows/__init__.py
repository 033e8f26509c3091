"""Encloses every path of a closed loop, and checks the certificates that say how. See docs/certificates.md."""
