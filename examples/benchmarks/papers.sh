#!/usr/bin/env bash
# The measurements of docs/evaluation.md, each on one core.
#   papers.sh DATA WORK [levir|simulate|dpg-cd|ablation|robustness]...
# DATA holds levir/{train,val}, and surfaces/ and pairs/ as docs/models.md describes them.
set -euo pipefail
data=${1:?the data folder} work=${2:?a folder to work in}
shift 2
one=(--threads 1 --quiet)
mkdir -p "$work"

levir() {
    for arch in dddmnet msdt-net tinycd; do
        model=$work/$arch.safetensors
        cdtools train "$data/levir/train" --arch $arch --window 64 --minutes 20 "${one[@]}" -o "$model"
        for before in "$data"/levir/val/A/*; do printf '%s\t%s\n' "$before" "${before/\/A\//\/B\/}"; done |
            cdtools predict --model "$model" "${one[@]}" -o "$work/$arch" |
            cdtools eval --truth "$data/levir/val/label" --bootstrap "${one[@]}" | tail -n 1
    done
}

# Two sites give the test pairs, and neither their ground nor their roofs and crowns are in the training pairs.
simulate() {
    local alike=(--size 128 --changes 5 --generated 0.5 "${one[@]}")
    local sites=("$data"/surfaces/{amsterdam-canals,bonn,leiden,nl-94500,nrw-town})
    cdtools simulate "${sites[@]}" "${alike[@]}" --count 400 --seed 2 -o "$work/train"
    cdtools simulate "${sites[@]}" "${alike[@]}" --count 120 --seed 2 -o "$work/small"
    cdtools simulate "$data"/surfaces/{nl-111000,nl-polder} "${alike[@]}" --count 24 --seed 3 -o "$work/test"
}

dpg-cd() {
    local alike=("$work/train" --backbone plain --window 64 "${one[@]}")
    cdtools train "${alike[@]}" --arch height-from-image --epochs 6 -o "$work/depth.safetensors"
    cdtools train "${alike[@]}" --arch dpg-cd --depth "$work/depth.safetensors" --epochs 10 -o "$work/first.safetensors"
    cdtools train "${alike[@]}" --from "$work/first.safetensors" --epochs 10 --learning-rate 0.0015 --seed 1 \
        -o "$work/dpg-cd.safetensors"
    for pair in "$work"/test/*/; do printf '%s\t%s\n' "$pair"before/dsm.tif "$pair"after/ortho.tif; done |
        cdtools detect --model "$work/dpg-cd.safetensors" --height "${one[@]}" -o "$work/dpg-cd" |
        cdtools eval --truth "$work/test" --height-truth "$work/test" "${one[@]}" | tail -n 1
}

ablation() {
    local alike=("$work/small" --test "$work/test" --backbone plain --window 64 "${one[@]}")
    cdtools bench ablation "${alike[@]}" --epochs 7 --part={dfcm,dddm,dndsm,morphology,heights,images} \
        -o "$work/ablation/dddmnet"
    cdtools bench ablation "${alike[@]}" --arch msdt-net --epochs 4 -o "$work/ablation/msdt-net"
    cdtools bench ablation "${alike[@]}" --arch dpg-cd --depth "$work/depth.safetensors" --epochs 3 \
        --part={depth,ccab,dssm,cca} -o "$work/ablation/dpg-cd"
}

robustness() {
    local fused=$work/ablation/dddmnet/whole.safetensors
    cdtools bench robustness "$work/test" --model "$fused" "${one[@]}" -o "$work"
    cdtools bench uncertainty "$work/test" --model "$fused" "${one[@]}"
    cdtools bench uncertainty "$data/pairs" --model height "${one[@]}"
}

(($#)) || set -- levir simulate dpg-cd ablation robustness
for step; do "$step"; done
