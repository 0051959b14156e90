#!/usr/bin/env bash
# Trains a model like the shipped `fused`, starting from `height`: about 45 minutes on one core.
#   train-fused.sh DATA WORK
# DATA is as for train-height.sh and train-optical.sh. The coloured clouds are listed three times, so that real colour
# is drawn more often, and fr-suburb is kept for measuring. The images lend real ground and roofs to rendered ones.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}

coloured=("$data"/clouds/{nimes,fr-village}.laz)
sites=("$data"/surfaces/*/ "$data"/clouds/{amsterdam*.laz,seville*.laz,fr-town} "${coloured[@]}" "${coloured[@]}" "${coloured[@]}")
images=("$data"/footprints/{austin,christchurch,zanzibar,banepa,catanduanes})

cdtools simulate "${sites[@]}" "${images[@]}" --count 2000 --size 144 --changes 7 --generated 0.4 --seed 4 --quiet \
    -o "$work/pairs"
cdtools train "$work/pairs" --from height --backbone plain-slim --epochs 9 --batch-size 16 \
    --learning-rate 0.002 --card "$(dirname "$0")/fused-card.json" -o "$work/fused.safetensors"
