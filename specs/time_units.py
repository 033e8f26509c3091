"""The units of time, and the words for them."""

from fractions import Fraction

SECONDS = {
    "ps": Fraction(1, 10**12),
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "ms": Fraction(1, 1000),
    "s": Fraction(1),
    "min": Fraction(60),
    "h": Fraction(3600),
    "d": Fraction(86400),
}
_UNIT_WORDS = {
    "s": "sec secs second seconds",
    "ms": "msec millis millisecond milliseconds",
    "us": "μs usec micros microseconds",
    "ns": "nsec nanos nanoseconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
}
UNITS = {word: unit for unit in SECONDS for word in (unit, *_UNIT_WORDS.get(unit, "").split())}
