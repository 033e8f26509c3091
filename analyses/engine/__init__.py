"""The search for proofs and counterexamples on a network. Nothing here is trusted: the checker and replays decide."""
