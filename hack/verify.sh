#!/usr/bin/env bash
# Fails if `make generate` or `go mod tidy` would change anything.
set -euo pipefail
cd "$(dirname "$0")/.."

snapshot() { find apis charts config docs/{api,settings}.md internal/operator/thirdparty -type f -exec cksum {} + | sort -k3; }

before=$(snapshot)
hack/generate.sh
if ! diff <(echo "$before") <(snapshot); then
  echo "error: generated files were out of date; they are regenerated now, so commit them" >&2
  exit 1
fi

for module in apis . e2e hack/tools; do
  GOWORK=off go -C "$module" mod tidy -diff || {
    echo "error: run 'GOWORK=off go mod tidy' in $module" >&2
    exit 1
  }
done
