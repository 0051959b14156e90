#!/usr/bin/env bash
# Adapts a shipped model to your own ground with no labels of change, and then compares two surveys with it.
#   fine-tune.sh BEFORE AFTER FOOTPRINTS WORK
# FOOTPRINTS outlines AFTER's buildings. PAIRS and MINUTES in the environment set the effort.
set -euo pipefail
before=${1:?the earlier survey} after=${2:?the later survey} footprints=${3:?building footprints} work=${4:?a folder}

model=optical
cdtools info "$after" | grep -q '"dsm"' && model=height

cdtools simulate "$after" --footprints "$footprints" --count "${PAIRS:-300}" --size 144 -o "$work/pairs" >/dev/null
cdtools train "$work/pairs" --from "$model" --minutes "${MINUTES:-10}" -o "$work/mine.safetensors" >/dev/null
cdtools detect "$before" "$after" --model "$work/mine.safetensors" -o "$work/result/"
