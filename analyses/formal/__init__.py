"""The kinds of check that ask for a proof."""
