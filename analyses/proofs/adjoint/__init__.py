"""Bounds the difference between a compressed model and its parent by the gradient that carries each error out."""
