#!/usr/bin/env bash
# Stages of cdtools between GDAL's tools: what rose by over 3 m, as KML.
#
#   with-gdal.sh BEFORE_TILES AFTER_TILES OUT
set -euo pipefail
before=$1 after=$2 out=$3
mkdir -p "$out"

gdalbuildvrt -q -overwrite "$out/before.vrt" "$before"/*.tif
gdalbuildvrt -q -overwrite "$out/after.vrt" "$after"/*.tif

difference=$(cdtools register "$out/before.vrt" "$out/after.vrt" -o "$out" | cdtools dndsm)
gdalinfo -mm "$difference" | grep 'Min/Max'

gdal_calc.py --quiet --overwrite -A "$difference" --calc 'A > 3' --type Byte --NoDataValue 255 --outfile "$out/rose.tif"

polygons=$(cdtools refine "$out/rose.tif" -o "$out" | cdtools vectorize)
ogr2ogr -f KML -where 'area_m2 >= 50' "$out/rose.kml" "$polygons" changes
echo "$out/rose.kml"
