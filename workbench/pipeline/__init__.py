"""From a plan to a bundle of evidence, and back."""
