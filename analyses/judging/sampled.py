"""Judges runs of which some were drawn at random, so that a pass also bounds how often such runs fail."""

from dataclasses import replace

from analyses.judging.finding import Verdict
from analyses.judging.observation import Observation


class SampledObservation(Observation):
    def verdict(self) -> Verdict:
        verdict = super().verdict()
        return replace(verdict, basis="statistical") if verdict.outcome == "holds" else verdict
