#!/usr/bin/env bash
# Trains a model like the shipped `height`: about three hours on one core.
#   train-height.sh DATA WORK
# DATA holds surfaces/ (a folder a site: dsm.tif, and dtm.tif and buildings.tif if there are any) and
# clouds/ (LAZ files, or folders of tiles). The model's card lists the sites that the shipped weights saw.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

sites=("$data"/surfaces/*/ "$data"/clouds/*.laz)
for folder in "$data"/clouds/*/; do
    compgen -G "$folder*.laz" >/dev/null && sites+=("$folder")
done
pairs=(--size 144 --generated 0.35 --no-images --quiet)

cdtools simulate "${sites[@]}" "${pairs[@]}" --count 4000 --changes 7 --seed 1 -o "$work/first"
cdtools train "$work/first" --epochs 26 --batch-size 16 --learning-rate 0.004 -o "$work/first.safetensors"

cdtools simulate "${sites[@]}" "${pairs[@]}" --count 4800 --changes 5.5 --seed 2 -o "$work/second"
cdtools train "$work/second" --from "$work/first.safetensors" --epochs 9 --batch-size 16 --learning-rate 0.0022 \
    -o "$work/second.safetensors"

# The confidence is fitted on the last pairs, so changes are rarer in them.
cdtools simulate "${sites[@]}" "${pairs[@]}" --count 1100 --changes 3 --seed 3 -o "$work/last"
cdtools train "$work/last" --from "$work/second.safetensors" --epochs 2 --batch-size 16 --learning-rate 0.0002 \
    --card "$(dirname "$0")/height-card.json" -o "$work/height.safetensors"
