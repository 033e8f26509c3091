#!/bin/sh
# VNN-COMP: run_instance.sh v1 CATEGORY MODEL SPEC RESULT_FILE SECONDS. The competition asks about real arithmetic.
set -u
[ $# = 6 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY MODEL SPEC RESULT_FILE SECONDS" >&2; exit 1; }
"$(dirname "$0")/.venv/bin/workbench" verify "$3" "$4" --arithmetic real --result-file "$5" --timeout "$6"
case $? in
    0 | 1 | 3) ;;
    *) [ -e "$5" ] || echo error > "$5" ;;
esac
