from analyses.claims.builder import ClaimBuilder as Graph
from analyses.claims.builder import model_builder as model_graph
from analyses.claims.builder import rows_network
from analyses.claims.terms import constant, inside, minus, not_finite, outside, term_of, times

__all__ = [
    "Graph",
    "constant",
    "inside",
    "minus",
    "model_graph",
    "not_finite",
    "outside",
    "rows_network",
    "term_of",
    "times",
]
