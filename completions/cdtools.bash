_cdtools() {
    local word=${COMP_WORDS[COMP_CWORD]} flags words
    COMPREPLY=()
    case ${COMP_WORDS[COMP_CWORD - 1]} in
        --device) COMPREPLY=($(compgen -W "auto cpu cuda mps" -- "$word")); return ;;
        --precision) COMPREPLY=($(compgen -W "auto fp32 fp16 int8" -- "$word")); return ;;
        --before-z-unit) COMPREPLY=($(compgen -W "m ft us-ft" -- "$word")); return ;;
        --after-z-unit) COMPREPLY=($(compgen -W "m ft us-ft" -- "$word")); return ;;
        --normalize) COMPREPLY=($(compgen -W "none mean zscore" -- "$word")); return ;;
        --output|-o|--footprints|--model|--device|--min-area|--passes|--depth|--precision|--max-shift|--stable|--before-dsm|--after-dsm|--before-ortho|--after-ortho|--before-crs|--after-crs|--before-z-unit|--after-z-unit|--before-bands|--after-bands|--bands|--bidx|--nodata|--cell-size|--aoi|--co|--threads|--jobs|-j|--scheduler|--normalize|--low|--high|--ndvi|--radius|--candidates|--baseline|--settle|--truth|--fail-under|--metric|--tolerance|--height-truth|--errors|--count|-n|--size|--seed|--changes|--generated|--sensor|--arch|--preset|--backbone|--without|--window|--resolution|--from|--minutes|--epochs|--loss|--batch-size|--learning-rate|--card|--case|--runs|--peer-python|--test|--part) return ;;
    esac
    case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
        "bench uncertainty "*) flags="--model --device --min-area --flips --passes --vegetation-filter --depth --all-tiles --precision --before-z-unit --after-z-unit --bands --nodata --cell-size --quiet -q --verbose -v --threads -h --help" words="" ;;
        "bench ablation "*) flags="--output -o --test --part --arch --preset --backbone --pretrained --no-pretrained --without --roofs --depth --window --resolution --from --minutes --epochs --seed --device --loss --batch-size --learning-rate --card --before-z-unit --after-z-unit --bands --nodata --cell-size --overwrite --co --cog --quiet -q --verbose -v --threads -h --help" words="" ;;
        "bench robustness "*) flags="--output -o --model --device --min-area --flips --passes --vegetation-filter --depth --all-tiles --precision --before-z-unit --after-z-unit --bands --nodata --cell-size --overwrite --co --cog --quiet -q --verbose -v --threads -h --help" words="" ;;
        "bench networks "*) flags="--device --quiet -q --verbose -v --threads -h --help" words="" ;;
        "bench "*) flags="--size --case --runs --peer-python --before-dsm --after-dsm --before-ortho --after-ortho --quiet -q --verbose -v -h --help" words="networks robustness ablation uncertainty" ;;
        "shell-init "*) flags="-h --help" words="bash zsh fish" ;;
        "demo "*) flags="--output -o --overwrite --co --cog --quiet -q --verbose -v --threads -h --help" words="" ;;
        "export "*) flags="--output -o --precision --overwrite --null -0 --quiet -q --verbose -v -h --help" words="" ;;
        "train "*) flags="--output -o --arch --preset --backbone --pretrained --no-pretrained --without --roofs --depth --window --resolution --from --minutes --epochs --seed --device --loss --batch-size --learning-rate --card --before-z-unit --after-z-unit --bands --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads -h --help" words="" ;;
        "simulate "*) flags="--output -o --count -n --size --seed --changes --generated --sensor --images --no-images --footprints --before-crs --before-z-unit --bands --bidx --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads -h --help" words="" ;;
        "info "*) flags="--before-crs --before-z-unit --bands --bidx --nodata --cell-size --quiet -q --verbose -v --threads -h --help" words="" ;;
        "eval "*) flags="--truth --fail-under --metric --min-area --tolerance --bootstrap --height-truth --errors --nodata --cell-size --overwrite --co --cog --quiet -q --verbose -v --threads -h --help" words="" ;;
        "roofs "*) flags="--output -o --before-crs --before-z-unit --bands --bidx --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "update "*) flags="--output -o --footprints --register --no-register --baseline --settle --dry-run --model --device --min-area --flips --passes --vegetation-filter --depth --all-tiles --precision --probability --uncertainty --height --max-shift --stable --before-dsm --after-dsm --before-ortho --after-ortho --before-crs --after-crs --before-z-unit --after-z-unit --before-bands --after-bands --bands --bidx --nodata --cell-size --aoi --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "report "*) flags="--output -o --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "vectorize "*) flags="--output -o --footprints --min-area --bidx --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "predict "*) flags="--output -o --candidates --model --device --min-area --flips --passes --vegetation-filter --depth --all-tiles --precision --probability --uncertainty --height --before-dsm --after-dsm --before-ortho --after-ortho --before-crs --after-crs --before-z-unit --after-z-unit --before-bands --after-bands --bands --bidx --nodata --cell-size --aoi --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "refine "*) flags="--output -o --radius --bidx --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "ndvi-mask "*) flags="--output -o --low --high --ndvi --before-ortho --after-ortho --bands --bidx --nodata --cell-size --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "dndsm "*) flags="--output -o --normalize --before-dsm --after-dsm --before-ortho --after-ortho --before-crs --after-crs --before-z-unit --after-z-unit --before-bands --after-bands --bands --bidx --nodata --cell-size --aoi --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "register "*) flags="--output -o --max-shift --stable --before-dsm --after-dsm --before-ortho --after-ortho --before-crs --after-crs --before-z-unit --after-z-unit --before-bands --after-bands --bands --bidx --nodata --cell-size --aoi --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        "detect "*) flags="--output -o --footprints --register --no-register --model --device --min-area --flips --passes --vegetation-filter --depth --all-tiles --precision --probability --uncertainty --height --max-shift --stable --before-dsm --after-dsm --before-ortho --after-ortho --before-crs --after-crs --before-z-unit --after-z-unit --before-bands --after-bands --bands --bidx --nodata --cell-size --aoi --overwrite --co --cog --null -0 --quiet -q --verbose -v --threads --jobs -j --scheduler -h --help" words="" ;;
        ""*) flags="--version -h --help" words="detect register dndsm ndvi-mask refine predict vectorize report update roofs eval info simulate train export demo shell-init bench" ;;
    esac
    [[ $word == -* ]] && words=$flags
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _cdtools cdtools
