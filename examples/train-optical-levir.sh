#!/usr/bin/env bash
# Fine-tunes `optical` on LEVIR-CD, as models/optical-levir.safetensors was: about 80 minutes on one core.
#   train-optical-levir.sh TRAIN WORK [START]
# START is `optical` unless given. What train-optical.sh makes has the finer decoder that the shipped weights have.
# TRAIN holds A/, B/ and label/. LEVIR-CD is for academic use only, and so is a model trained on it.
set -euo pipefail
train=${1:?the training pairs} work=${2:?a folder to work in}

cdtools train "$train" --from "${3:-optical}" --resolution 0.5 --window 64 --epochs 22 --learning-rate 0.002 \
    --card "$(dirname "$0")/optical-levir-card.json" -o "$work/optical-levir.safetensors"
