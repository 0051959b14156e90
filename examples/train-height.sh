#!/usr/bin/env bash
# Trains a model like the shipped `height`: about an hour on one core.
#   train-height.sh DATA WORK
# DATA holds surfaces/ (a folder a site: dsm.tif, and dtm.tif and buildings.tif if there are any) and
# clouds/ (LAZ files, or folders of tiles). The model's card lists the sites that the shipped weights saw.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

sites=("$data"/surfaces/*/ "$data"/clouds/*.laz)
for folder in "$data"/clouds/*/; do
    compgen -G "$folder*.laz" >/dev/null && sites+=("$folder")
done

cdtools simulate "${sites[@]}" --count 3000 --size 144 --changes 5 --generated 0.45 --no-images --seed 1 \
    --quiet --threads "${THREADS:-2}" -o "$work/pairs"
cdtools train "$work/pairs" --epochs 18 --batch-size 16 --learning-rate 0.004 --card "$(dirname "$0")/height-card.json" \
    --threads "${THREADS:-2}" -o "$work/height.safetensors"
