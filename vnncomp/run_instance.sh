#!/bin/sh
# VNN-COMP: run_instance.sh v1 CATEGORY MODEL SPEC RESULT_FILE SECONDS. The competition asks about real arithmetic.
set -u
[ $# = 6 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY MODEL SPEC RESULT_FILE SECONDS" >&2; exit 1; }
here=$(dirname "$0") model=$3 spec=$4 result=$5 seconds=$6
set -- "$model" "$spec"
case $model in
    *\[*\(*\)*\]*)  # several networks, each with its name
        set -- "$spec"
        while IFS= read -r network; do set -- "$@" --network "$network"; done <<END
$("$here/.venv/bin/python" -P "$here/networks.py" "$model" "$spec")
END
        ;;
esac
"$here/.venv/bin/workbench" verify "$@" --arithmetic real --result-file "$result" --timeout "$seconds"
case $? in
    0 | 1 | 3) ;;
    *) [ -e "$result" ] || echo error > "$result" ;;
esac
