#!/usr/bin/env bash
# Trains a model like the shipped `fused`, starting from `height`: about 80 minutes on one core.
#   train-fused.sh DATA WORK
# DATA is as for train-height.sh and train-optical.sh. The coloured clouds are listed seven times, so that real colour
# is drawn more often, and fr-suburb is kept for measuring. The images lend real ground and roofs to rendered ones.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

coloured=("$data"/clouds/{nimes,fr-village,amsterdam-2463_9714}.laz{,,,,,,})
sites=("$data"/surfaces/*/ "$data"/clouds/{amsterdam*.laz,seville*.laz,fr-town} "${coloured[@]}")
images=("$data"/footprints/{austin,christchurch,zanzibar,banepa,catanduanes})

cdtools simulate "${sites[@]}" "${images[@]}" --count 3000 --size 144 --changes 5 --generated 0.3 --seed 4 --quiet \
    -o "$work/pairs"
cdtools train "$work/pairs" --from height --backbone plain-slim --epochs 12 --batch-size 16 \
    --learning-rate 0.002 --card "$(dirname "$0")/fused-card.json" -o "$work/fused.safetensors"
