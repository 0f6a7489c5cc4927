#!/bin/sh
# Holds each shipped model to its board's budgets and to its baseline in ci/baselines/.
# `ci/gate.sh --save` writes new baselines instead.
set -eu
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

for project in models/pvc_models/shipped/*/pvc.toml; do
    for board in esp32cam h7-plus; do
        name=$(basename "$(dirname "$project")")-$board
        pvc build "$project" --board "$board" --out "$out/$name" >/dev/null
        if [ "${1:-}" = --save ]; then
            pvc check "$out/$name" --save-baseline "ci/baselines/$name.json"
        else
            pvc check "$out/$name" --baseline "ci/baselines/$name.json" --tolerance 2%
        fi
    done
done
