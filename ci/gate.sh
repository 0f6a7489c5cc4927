#!/bin/sh
# Holds each shipped model to its board's budgets and to its baseline in ci/baselines/.
# The pipe-feature model is also scored on simulated frames that training never saw.
# `ci/gate.sh --save` writes new baselines instead.
set -eu
cd "$(dirname "$0")/.."
mode=${1:-}
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

pvc pipe simulate --held-out --count 300 --seed 2 --out "$out/pipe-features" >/dev/null

for project in models/pvc_models/shipped/*/pvc.toml; do
    model=$(basename "$(dirname "$project")")
    set --
    if [ -d "$out/$model" ]; then set -- --data "$out/$model"; fi
    for board in esp32cam h7-plus; do
        name=$model-$board
        pvc build "$project" --board "$board" --out "$out/$name" >/dev/null
        if [ "$mode" = --save ]; then
            pvc check "$out/$name" "$@" --save-baseline "ci/baselines/$name.json"
        else
            pvc check "$out/$name" "$@" --baseline "ci/baselines/$name.json" --tolerance 2%
        fi
    done
done
