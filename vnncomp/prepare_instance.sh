#!/bin/sh
# VNN-COMP: prepare_instance.sh v1 CATEGORY MODEL SPEC. It reads no instance, and only compiles the engine once.
set -eu
[ "${1:-}" = v1 ] || { echo "expected the interface version v1, not '${1:-}'" >&2; exit 1; }
exec "$(dirname "$0")/.venv/bin/python" -P -c "from analyses.engine.kernels import native; native.load()"
