#!/usr/bin/env bash
# A tour in plain commands. It creates objects in the current namespace, so give it a throwaway cluster:
#
#   cargo run --release -- dev -- examples/tour.sh
set -euo pipefail
cd "$(dirname "$0")/.."
: "${METRICS_URL:?run this through: sandkeeper dev -- examples/tour.sh}"

say() { printf '\n# %s\n' "$*"; }
run() { printf '$'; for word; do [[ $word == *[][{}]* ]] && printf " '%s'" "$word" || printf ' %s' "$word"; done; echo; "$@"; }
refused() { if run "$@" 2>&1; then echo "That should have been refused." >&2; exit 1; fi; }

say "Check the files. This needs no cluster."
run sandkeeper check examples/pool.yaml examples/claim.yaml examples/sandboxes.yaml examples/upgrade-python.yaml

say "Fill a pool, and claim a Sandbox that already runs."
run kubectl create -f examples/pool.yaml
run kubectl wait sandboxsets/warm --for=condition=Stocked --timeout=2m
run kubectl create -f examples/claim.yaml
run kubectl wait sandboxclaims/job-1 --for=condition=Completed --timeout=2m
run sandkeeper status claim job-1

say "Start six more Sandboxes."
run kubectl create -f examples/sandboxes.yaml
run kubectl wait sandboxes --all --for=condition=Ready --timeout=2m

say "Ask what an upgrade would do to them."
run sandkeeper plan -f examples/upgrade-python.yaml

say "The simulated node starts Pods at once. Hold two new images back, to leave time to look."
run kubectl annotate namespace default --overwrite simulated-node/images=python:3.13=fail,node:24=fail

say "Two upgrades whose selectors cannot meet run at the same time."
run kubectl create -f examples/upgrade-python.yaml -f examples/upgrade-node.yaml
run kubectl wait sandboxupdateops --all --for=condition=Recovering --timeout=2m
run sandkeeper status

say "A third, which overlaps them, is refused with the reason and the ways out."
refused kubectl create -f examples/upgrade-research.yaml

say "The images arrive inside the recovery window, so both upgrades finish with nothing failed."
run kubectl annotate namespace default simulated-node/images-
run kubectl wait sandboxupdateops --all --for=jsonpath='{.status.phase}'=Completed --timeout=2m
run kubectl get pods -o 'custom-columns=NAME:.metadata.name,IMAGE:.spec.containers[0].image'

say "Now nothing is in the third one's way. A pipeline can wait for it: this exits 0 only if it completes."
run kubectl create -f examples/upgrade-research.yaml
run sandkeeper status op upgrade-research --watch

say "Prometheus would have seen it all, the refusal included."
echo "\$ curl -s \$METRICS_URL | grep 'verdicts_total.*updateops'"
curl -s --noproxy '*' "$METRICS_URL" | grep 'verdicts_total.*updateops'
