"""Matches a list of names, from a plan or a table, with the names that an ONNX file gives its ports or classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from specs.expressions.tree import PLAIN_NAME
from specs.tables.names import fold, split_unit

MOST_LISTED = 8
SHORTEST_STEM, LONGEST_STEM = 3, 5  # letters

Sizes = Mapping[str, int]  # the number of elements under each name, in order


class Contradiction(Exception):
    """A name stands where the file has another, and the names do not say where all belong."""


def plain_name(port: str) -> str | None:
    """A port's name as an expression can use it, without what TensorFlow adds."""
    name = re.sub(r"\W+", "_", _without_decoration(port)).strip("_")
    return name if re.fullmatch(PLAIN_NAME, name) and name.lower() != "null" else None


def _without_decoration(port: str) -> str:
    return re.sub(r"^serving_default_|:0$", "", port)


def _loose(name: str) -> str:
    """skl2onnx writes `_` for any sign in a column's name."""
    return fold(re.sub(r"\W", "_", _without_decoration(name)))


def _words(name: str) -> frozenset[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _without_decoration(name))
    return frozenset(re.findall(r"[^\W_]+", spaced.casefold()))


def _stems_within(words: frozenset[str], others: frozenset[str]) -> bool:
    """Whether each word has one that begins alike, as `pos` and `position` do, or `rejected` and `rejection`."""

    def alike(one: str, other: str) -> bool:
        length = max(min(len(one), len(other), LONGEST_STEM), SHORTEST_STEM)
        return one == other or ((one + other).isalpha() and one[:length] == other[:length])

    return all(any(alike(word, other) for other in others) for word in words)


class PortNames:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = dict(sizes)
        self._by_loose_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._words = {port: _words(port) for port in sizes}
        for port, words in self._words.items():
            self._by_loose_name[_loose(port)].append(port)
            for word in words:
                self._by_stem[word[:SHORTEST_STEM]].append(port)

    def named_by(self, name: str) -> str | None:
        """The port that has this name in any spelling, or of which it names an element, as `state_2` does."""
        if name in self.sizes:
            return name
        for spelling in (name, split_unit(name)[0]):
            if len(found := self._by_loose_name.get(_loose(spelling), [])) == 1:
                return found[0]
        found = self._by_loose_name.get(_loose(re.sub(r"[\W_]*\d+\W*$", "", name)), [])
        return found[0] if len(found) == 1 and self.sizes[found[0]] > 1 else None

    def suggested_by(self, name: str) -> list[str]:
        """The port that it names, or else those that it resembles, as `speed_mps` does `speed`."""
        if port := self.named_by(name):
            return [port]
        words = _words(name)
        return [port for port, own in self._sharing(words).items() if words <= own or own <= words]

    def hinted_by(self, name: str) -> list[str]:
        """Those that it suggests or, failing that, whose words begin as its own: enough to refuse an order."""
        words = _words(name)
        return self.suggested_by(name) or [
            port for port, own in self._sharing(words).items() if _stems_within(words, own) or _stems_within(own, words)
        ]

    def _sharing(self, words: frozenset[str]) -> dict[str, frozenset[str]]:
        ports = (port for word in sorted(words) for port in self._by_stem.get(word[:SHORTEST_STEM], ()))
        return {port: self._words[port] for port in ports}

    def order(self, names: Sizes, ports: Sequence[str]) -> list[str]:
        """The names in the order of these ports, whose elements are as many as theirs.

        They stay as listed unless one would then lie in another port than it suggests. They are reordered only if
        each names its port, since with `x1, x2, x3` on ports `x0, x1, x2` the one that is left over proves nothing.
        """
        ends = accumulate(self.sizes[port] for port in ports)
        spans = {port: range(end - self.sizes[port], end) for port, end in zip(ports, ends, strict=True)}
        if len(self.sizes) == 1 or (clash := self._misplaced(names, spans)) is None:
            return list(names)
        starts = {name: spans[port].start for name in names if (port := self.named_by(name)) in spans}
        if len(starts) == len(names):
            ordered = sorted(names, key=starts.__getitem__)
            if self._misplaced({name: names[name] for name in ordered}, spans) is None:
                return ordered
        raise Contradiction(clash)

    def _misplaced(self, names: Sizes, spans: Mapping[str, range]) -> str | None:
        for (name, size), end in zip(names.items(), accumulate(names.values()), strict=True):
            suggested = self.suggested_by(name) or [port for port in self.hinted_by(name) if port in spans]
            places = [spans[port] for port in suggested if port in spans]
            if suggested and not any(end - size < place.stop and place.start < end for place in places):
                there = next(port for port, span in spans.items() if end - size in span)
                return f"'{name}' is listed where the file has '{there}', not '{suggested[0]}'"
        return None


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
