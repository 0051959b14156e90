#!/usr/bin/env bash
# Trains a model like the shipped `height`: about two hours on one core.
#   train-height.sh DATA WORK
# DATA holds surfaces/ (a folder a site: dsm.tif, and dtm.tif and buildings.tif if there are any) and
# clouds/ (LAZ files, or folders of tiles). The model's card lists the sites that the shipped weights saw.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

sites=("$data"/surfaces/*/ "$data"/clouds/*.laz)
for folder in "$data"/clouds/*/; do
    compgen -G "$folder*.laz" >/dev/null && sites+=("$folder")
done
pairs=(--size 144 --changes 7 --generated 0.4 --no-images --quiet)

cdtools simulate "${sites[@]}" "${pairs[@]}" --count 3000 --seed 1 -o "$work/first"
cdtools train "$work/first" --epochs 18 --batch-size 16 --learning-rate 0.004 -o "$work/first.safetensors"

cdtools simulate "${sites[@]}" "${pairs[@]}" --count 4900 --seed 2 -o "$work/second"
cdtools train "$work/second" --from "$work/first.safetensors" --epochs 12 --batch-size 16 --learning-rate 0.003 \
    --card "$(dirname "$0")/height-card.json" -o "$work/height.safetensors"
