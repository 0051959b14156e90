#!/usr/bin/env bash
# Compare the first and last survey of every site, and count the changes.
#
#   survey-folders.sh SURVEYS RESULTS [FLAGS OF DETECT]
#
# SURVEYS holds SITE/DATE/ folders whose names sort by date. To compare every survey with the one before it,
# use `cdtools update`.
set -euo pipefail
shopt -s nullglob
surveys=$1 results=$2
shift 2

for site in "$surveys"/*/; do
    dates=("$site"*/)
    if ((${#dates[@]} > 1)); then
        printf '%s\t%s\n' "${dates[0]}" "${dates[-1]}"
    fi
done |
    cdtools detect -o "$results" "$@" |
    while IFS= read -r change; do
        folder=${change%/*}
        printf '%s\t%s\n' "$folder" "$(jq .count "$folder/summary.json")"
    done
