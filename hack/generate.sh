#!/usr/bin/env bash
# Regenerates deep copies, CRDs, RBAC rules and the references of the API and the settings, and copies what the charts ship into them.
set -euo pipefail
cd "$(dirname "$0")/.."
export GOWORK=off
readonly root=$PWD tools=$PWD/.cache/tools

go -C hack/tools build -o "$tools/" ./crdgen ./presetgen ./schemagen sigs.k8s.io/controller-tools/cmd/controller-gen github.com/elastic/crd-ref-docs

rm -rf config/rbac
(cd apis && "$tools/controller-gen" object paths=./... && "$tools/crdgen" "$root/config/crd")
"$tools/controller-gen" object paths=./internal/operator/thirdparty
(cd apis && "$tools/crd-ref-docs" --source-path . --config "$root/hack/reference/config.yaml" --templates-dir "$root/hack/reference" \
  --renderer markdown --output-path "$root/docs/api.md" --log-level error)
go run ./hack/settingsdoc

# ship DIR FILE...: makes DIR hold exactly these files.
ship() {
  rm -rf "$1"
  mkdir -p "$1"
  cp "${@:2}" "$1"
}

# role NAME PACKAGES: writes config/rbac/NAME/role.yaml from the markers in PACKAGES.
role() { "$tools/controller-gen" rbac:roleName="$1" paths="$2" output:dir="config/rbac/$1"; }

# share CHART: gives a component's chart the templates that all have.
share() { cp hack/charts/templates/*.tpl "charts/$1/templates/"; }

# pin CHART COMPONENT...: records the versions of the default images that a manager's chart names.
pin() { (IFS='|' && grep -E "^(${*:2}):" versions.yaml >"charts/$1/generated/versions.yaml"); }

for recipe in hack/charts/*.sh; do
  source "$recipe"
done

"$tools/schemagen" hack/charts/values.schema.yaml charts/*
for chart in charts/*; do
  version=$(awk -v key="${chart#charts/}:" '$1 == key { print $2 }' versions.yaml)
  stamped=$(sed -e "s/^version: .*/version: ${version#v}/" -e "s/^appVersion: .*/appVersion: ${version:?add $chart to versions.yaml}/" "$chart/Chart.yaml")
  echo "$stamped" >"$chart/Chart.yaml"
done

# The chart berth holds a copy of each other one.
rm -rf charts/berth/charts
mkdir charts/berth/charts
for chart in charts/*; do
  [[ $chart == charts/berth ]] || cp -R "$chart" charts/berth/charts/
done
# Helm creates CRDs only at an install. A part that an upgrade turns on creates its own, but too late for
# the runtimes, the presets and the cache's agent.
ship charts/berth/crds config/crd/{clusterservingruntimes,llminferenceserviceconfigs,localmodelnodes}.serving.kserve.io.yaml
