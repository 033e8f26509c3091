"""Proofs and counterexamples over regions of inputs."""
