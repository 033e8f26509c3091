"""Judges what a person attests. The workbench does not read the document, so this is never a proof."""

from dataclasses import dataclass

from analyses.judging.finding import Verdict


@dataclass(frozen=True, kw_only=True)
class Attestation:
    accepted: bool
    act: str  # such as "the review by the safety board on 2030-06-30"
    quoted: str | None  # the hash of what was reviewed, as the plan gives it
    current: str  # the hash of today's text and files

    def verdict(self) -> Verdict:
        if not self.accepted:
            return Verdict("violated", "reviewed", f"Rejected in {self.act}.")
        if self.quoted == self.current:
            return Verdict("holds", "reviewed", f"Accepted in {self.act}. This is a judgement, not a proof.")
        state = "has lapsed: the text or a file has changed since" if self.quoted else "is not tied to a text yet"
        advice = f"If it is about today's text and files, write `covers: {self.current}`."
        return Verdict("inconclusive", "none", f"The acceptance in {self.act} {state}. {advice}")
