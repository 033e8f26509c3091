#!/bin/sh
# VNN-COMP: install_tool.sh v1. Needs Python 3.11 or 3.12; set PYTHON to choose one.
set -eu
[ "${1:-}" = v1 ] || { echo "expected the interface version v1, not '${1:-}'" >&2; exit 1; }
here=$(cd "$(dirname "$0")" && pwd)
"${PYTHON:-python3}" -m venv "$here/.venv"
"$here/.venv/bin/pip" install --quiet --constraint "$here/../constraints.txt" "$here/.."
"$here/prepare_instance.sh" v1
