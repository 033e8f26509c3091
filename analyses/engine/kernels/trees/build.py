"""Compiles the kernel for tree ensembles."""

import sys

from analyses.engine.kernels.linking import object_code
from analyses.engine.kernels.trees.branching import forest_entry

if __name__ == "__main__":
    sys.stdout.buffer.write(object_code([forest_entry]))
