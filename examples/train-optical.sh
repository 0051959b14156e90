#!/usr/bin/env bash
# Trains a model like the shipped `optical`: about 40 minutes on one core.
#   train-optical.sh DATA WORK
# DATA holds footprints/ (a folder a place, each with image/ and mask/) and whu/ (real pairs at 0.2 m: A, B and label).
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

# The two aerial surveys of suburbs are listed three times: most of the rest is drone imagery of dense towns.
aerial=("$data"/footprints/{austin,christchurch})
places=("$data"/footprints/{accra,banepa,banepa-outskirts,catanduanes,kampala,zanzibar} "${aerial[@]}" "${aerial[@]}" "${aerial[@]}")
cdtools simulate "${places[@]}" --cell-size 0.33 --count 900 --size 192 --generated 0.25 --changes 8 --seed 1 --quiet \
    -o "$work/pairs/near"
cdtools simulate "$data/footprints/dubai" --cell-size 1 --count 40 --size 192 --seed 3 --quiet -o "$work/pairs/far"

# The real pairs are the validation split: they choose the checkpoint, and set the threshold and the confidence.
ln -sfn "$(realpath "$data/whu")" "$work/pairs/val"
cdtools train "$work/pairs" --cell-size 0.2 --resolution 1 --window 96 --epochs 12 --batch-size 12 \
    --card "$(dirname "$0")/optical-card.json" -o "$work/optical.safetensors"
