"""A compressed model stays near its parent, where both are dense layers and ReLUs in a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from analyses.claims.argument import CustomClaim, Witness
from analyses.claims.digest import data_digest
from analyses.parallel import Map
from analyses.proofs.adjoint.chain import ACTIVATION
from analyses.proofs.adjoint.tree import Closeness, check_closeness
from encoders.network import Arithmetic, Floats, Network
from encoders.prune import prune


@dataclass(frozen=True, eq=False)
class ClosenessClaim(CustomClaim):
    """A lemma: it has no counterexamples, and says nothing of overflow."""

    weight = 4.0  # two copies are far less likely to give the proof

    closeness: Closeness
    name: str = "errors times gradients"
    searches: dict[tuple[Arithmetic, bool], Any] = field(default_factory=dict, repr=False)  # a later turn goes on

    @cached_property
    def digest(self) -> str:
        return data_digest(self.closeness)

    def witness(self, point: Floats) -> Witness | None:
        return None

    def is_broken_by(self, witness: Witness) -> bool:
        return False

    def check(self, certificate: bytes, arithmetic: Arithmetic, deadline: float, spread: Map) -> None:
        check_closeness(self.closeness, arithmetic, certificate, deadline)


def with_activations(network: Network, activations: Iterable[int], outputs: Sequence[int]) -> Network:
    """Only what these outputs depend on, with no names but that of the layers which the chain is to keep."""
    kept = set(activations)
    layers = tuple(replace(layer, name=ACTIVATION * (index in kept)) for index, layer in enumerate(network.layers))
    return prune(replace(network, layers=layers, outputs=network.outputs[np.array(outputs)]))
