#!/usr/bin/env bash
# Compare two flights that OpenDroneMap processed, and list the changes from the largest down.
#
#   opendronemap.sh BEFORE_PROJECT AFTER_PROJECT OUT
#
# A project folder is a survey as it stands. Run OpenDroneMap with --dsm, or its point cloud has to be gridded.
# Flights without ground control can lie metres apart, most of all in height, and `detect` corrects that.
set -euo pipefail
before=$1 after=$2 out=$3

change=$(cdtools detect "$before" "$after" -o "$out")
folder=${change%/*}

jq -r '"AFTER was moved by \(.shift_m) m (east, north, up): \(.status)"' "$folder/registration.json" >&2
ogr2ogr -f CSV /vsistdout/ "$folder/changes.gpkg" \
    -sql 'SELECT kind, area_m2, height_change_m FROM changes ORDER BY area_m2 DESC'
