"""Prints NAME=PATH for each network of a model field such as [('f', 'a.onnx'), ('g', 'b.onnx')]: FIELD SPEC

The paths start from the folder written before the list, or the working directory, or else the benchmark's folder.
"""

import sys
from pathlib import Path

from specs.instances import Instance

field, spec = sys.argv[1:]
folders = [Path(field.partition("[")[0]), Path(spec).parent.parent, Path(spec).parent]
readings = [Instance(folder / "instances.csv", 1, field, spec, "").model_paths() for folder in folders]
found = next((paths for paths in readings if all(path.is_file() for path in paths.values())), readings[0])
for name, path in found.items():
    print(f"{name}={path}")
