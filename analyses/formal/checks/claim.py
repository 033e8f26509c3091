from analyses.claims.argument import Claim, Witness
from analyses.claims.exact import exact_value

__all__ = ["Claim", "Witness", "exact_value"]
