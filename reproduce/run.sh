#!/usr/bin/env bash
# Runs the experiments of ma.sh, sapkal.sh and harm.sh. docs/papers.md and docs/results.md have the results.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

usage() {
    cat <<'END'
usage: reproduce/run.sh DATA [options] [EXPERIMENT...]

Repeats the experiments of Ma 2023 and Sapkal 2025 on the sets in the folder DATA, and draws their
figures and tables. The same command resumes. docs/papers.md says where to get the sets.

experiments (all):  ma_3 (and 5a)  ma_5b  ma_6  ma_7  ma_7_no_overflow  ma_8a  ma_8b
                    sapkal_3 (and Fig. 4, Tables II and III)  sapkal_worst  sapkal_sizes
                    sapkal_bits  sapkal_table_4
only if named:      harm (silent harm in five models, for each number type and protection)
options:
  --size SIZE         quick (the default), standard, full, or a file like those in reproduce/sizes
  --out DIR           where the results go (reproduced/SIZE)
  --vit MODEL, --translator MODEL, --small MODEL, --large MODEL
                      Ma's two models, and Sapkal's; the papers' if they can be had, else stand-ins
  --threads N         (one for each processor)
  --unflip PROGRAM    (build/unflip)
  --python PROGRAM    fits a head to a ViT that has none for CIFAR-10 (build/venv/bin/python)
END
}

fail() {
    echo "reproduce: $2" >&2
    exit "$1"
}

# Shows each command, so that it can be run again by itself.
unflip() {
    local word line='$ unflip'
    for word in "$@"; do
        if [[ $word == *[^[:alnum:]_.,:=/@-]* ]]; then line+=" ${word@Q}"; else line+=" $word"; fi
    done
    echo "$line" >&2
    if [[ $1 == report ]]; then "$program" "$@" >/dev/null; else "$program" "$@" "${threads[@]}"; fi
}

# choose SLOT PAPERS STAND_IN prints the slot's model. The choice is kept, so that a resume makes the same.
choose() {
    local kept=models/$1 model=${given[$1]:-}
    if [[ -s $kept ]]; then
        [[ -z $model || $model == "$(<"$kept")" ]] ||
            fail 1 "the results in $PWD are for --$1 $(<"$kept"); give another --out"
    else
        if [[ -z $model ]] && "$program" sites "$2" >/dev/null; then
            model=$2
        else
            [[ -n $model ]] || echo "reproduce: $3 stands in for $2" >&2
            model=${model:-$3}
            "$program" sites "$model" >/dev/null || exit
        fi
        echo "$model" >"$kept"
    fi
    cat "$kept"
}

# Names every missing file at the start, and not one of them after an hour.
require_sets() {
    local experiment file missing=()
    for experiment in "$@"; do
        for file in ${needs[$experiment]}; do
            [[ -e $data/$file ]] || missing+=("$file")
        done
    done
    ((${#missing[@]} == 0)) ||
        fail 1 "$data lacks $(printf '%s\n' "${missing[@]}" | sort -u | xargs); see docs/papers.md"
}

declare -A given needs
. "$here/ma.sh"
. "$here/sapkal.sh"
. "$here/harm.sh"

data='' size=quick out='' program=$here/../build/unflip python=$here/../build/venv/bin/python
threads=() experiments=()
while (($#)); do
    case $1 in
    -h | --help) usage && exit ;;
    -*)
        (($# > 1)) || fail 2 "$1 needs a value; see --help"
        case $1 in
        --size) size=$2 ;;
        --out) out=$2 ;;
        --threads) threads=(--threads "$2") ;;
        --unflip) program=$(command -v "$2") || fail 1 "$2 is not a program" ;;
        --python) python=$(realpath -s "$(command -v "$2")") || fail 1 "$2 is not a program" ;;
        --vit | --translator | --small | --large)
            if [[ -d $2 ]]; then given[${1#--}]=$(realpath "$2"); else given[${1#--}]=$2; fi
            ;;
        *) fail 2 "unknown option $1; see --help" ;;
        esac
        shift
        ;;
    '') fail 2 "an argument is empty; see --help" ;;
    *) if [[ -z $data ]]; then data=$1; else experiments+=("$1"); fi ;;
    esac
    shift
done

((${#experiments[@]})) || experiments=("${SAPKAL[@]}" "${MA[@]}")
for experiment in "${experiments[@]}"; do
    [[ -n ${needs[$experiment]:-} ]] || fail 2 "no experiment is called $experiment; see --help"
done
[[ -n $data ]] || fail 2 "give the folder of data sets; see --help"
[[ -x $program ]] || fail 1 "$program is not there; run make"
require_sets "${experiments[@]}"

[[ ! $size =~ ^(quick|standard|full)$ ]] || size=$here/sizes/$size.sh
[[ -f $size ]] || fail 2 "--size is quick, standard, full or a file, and $size is none of them"
. "$(realpath "$size")"

# Working in the results' folder keeps the commands short, and this machine's paths out of the reports.
program=$(realpath "$program") data=$(realpath "$data") out=${out:-reproduced/$(basename "$size" .sh)}
mkdir -p "$out/models" "$out/figures"
cd "$out"
if [[ $data != "$(pwd -P)/data" ]]; then ln -sfnT "$data" data; fi

for experiment in "${experiments[@]}"; do
    "$experiment"
done
shopt -s nullglob
set -- *.db *.json
(($# == 0)) || unflip report "$@" -o figures/report.html
echo "The figures and tables are in $out/figures."
