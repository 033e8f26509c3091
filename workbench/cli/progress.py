"""Shows on stderr how much of a long job is done: a bar on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

QUIET_SECONDS = 1.5
BAR_SECONDS, LONGEST_LINE_SECONDS = 0.25, 30.0


class Progress:
    """Call it with the share done. A thread of its own draws, so the clock runs even while a solver is silent."""

    def __init__(self, label: str) -> None:
        self._label, self._share, self._start = label, 0.0, time.monotonic()
        self._bar: Any = None
        self._ended, self._drawing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __call__(self, share: float) -> None:
        self._share = share

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        if self._bar is not None:
            self._bar.close()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Takes the bar off the screen while other text is printed."""
        with self._drawing:
            if self._bar is not None:
                self._bar.clear()
            yield

    def _run(self) -> None:
        pause, terminal = QUIET_SECONDS, sys.stderr.isatty()
        while not self._ended.wait(pause):
            text = f"{int(self._share * 1000) / 10:.1f}% {self._label} after {time.monotonic() - self._start:.0f} s"
            with self._drawing:
                if terminal:
                    self._draw(text)
                else:
                    print(text, file=sys.stderr)
            pause = BAR_SECONDS if terminal else min(2 * pause, LONGEST_LINE_SECONDS)

    def _draw(self, text: str) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(total=1.0, leave=False, bar_format="|{bar}| {desc}")
        self._bar.n = min(self._share, 1.0)
        self._bar.set_description_str(text)
