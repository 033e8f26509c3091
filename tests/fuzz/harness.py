"""Runs a reader under atheris. Anything but the reader's own refusal is a fault, and so is a slow or large run."""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import atheris

ROUNDS = 10  # each in a new process, since atheris keeps every NumPy array that it sees compared
LIMITS = ["-max_total_time=60", "-timeout=10", "-rss_limit_mb=2048", "-report_slow_units=2"]


def fuzz(read, seeds, words=()):
    """Call `read(bytes)` on mutations of the seeds. Arguments on the command line go to libFuzzer and come last."""
    folder = Path(tempfile.mkdtemp(prefix="fuzz-"))  # libFuzzer exits by itself, and leaves its findings here
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    (folder / "words").write_text("".join(f'"{_escaped(word)}"\n' for word in words))
    options = [f"-artifact_prefix={folder}/", *LIMITS, *([f"-dict={folder / 'words'}"] if words else [])]

    def one_round():
        atheris.Setup([sys.argv[0], *options, *(sys.argv[1:]), str(corpus)], read)
        atheris.Fuzz()

    for _ in range(ROUNDS):
        (process := multiprocessing.get_context("fork").Process(target=one_round)).start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)


def _escaped(word):
    return "".join(f"\\x{byte:02x}" for byte in word.encode())
