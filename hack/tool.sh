#!/usr/bin/env bash
# Prints where a development tool is, fetching it on first use.
#
#   hack/tool.sh envtest                              the folder with etcd and kube-apiserver
#   hack/tool.sh helm | golangci-lint | actionlint    the program
#   hack/tool.sh conda NAME SPEC...                   the prefix of a conda-forge environment
#   hack/tool.sh registry                             a prefix whose bin/registry is CNCF Distribution
#   hack/tool.sh azurite                              a folder with azurite-blob and the Node.js that it needs
#
# Downloads go to $BERTH_CACHE (default ~/.cache/berth), so clones share them.
# $BERTH_HELM_VERSION chooses another Helm, such as 3.19.0.
set -euo pipefail

readonly cache=${BERTH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/berth}
readonly kubernetes=1.34.3 helm=${BERTH_HELM_VERSION:-4.2.0} golangci=2.12.2 actionlint=1.7.12 setup_envtest=0.25.3 azurite=3.37.0

die() {
  echo "error: $*" >&2
  exit 1
}

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# The prefix is named after its specs, so a changed version gets a fresh one.
conda_env() {
  local name=$1 client prefix
  shift
  prefix=$cache/$name-$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -e $prefix/.complete ]]; then
    client=$(conda_client) ||
      die "$name comes from conda-forge: install micromamba (https://mamba.readthedocs.io)"
    echo "fetching $* from conda-forge" >&2
    rm -rf "$prefix"
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
      die "could not install $* from conda-forge"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

# program NAME CONDA_SPEC GO_PACKAGE: conda-forge's build, else one from source.
program() {
  local dir
  if conda_client >/dev/null; then
    dir=$(conda_env "$1" "$2")/bin || exit
  else
    dir=$cache/$1-${3##*@}
    [[ -x $dir/$1 ]] || GOBIN=$dir GOWORK=off go install "$3" >&2
  fi
  echo "$dir/$1"
}

envtest() {
  local prefix
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    echo "$KUBEBUILDER_ASSETS"
  elif conda_client >/dev/null && prefix=$(conda_env envtest "kubernetes-server=$kubernetes" etcd); then
    echo "$prefix/bin"
  else
    GOWORK=off go run "sigs.k8s.io/controller-runtime/tools/setup-envtest@v$setup_envtest" \
      use "${kubernetes%.*}.x" --bin-dir "$cache/setup-envtest" -p path
  fi
}

# conda-forge has no registry, so this unpacks Debian's package without installing it.
registry() {
  local prefix=$cache/registry-debian
  if [[ ! -x $prefix/bin/registry ]]; then
    command -v apt-get >/dev/null || die "the registry comes from Debian's package docker-registry, and there is no apt-get"
    mkdir -p "$prefix/bin"
    (cd "$prefix" && { apt-get download -qq docker-registry || { apt-get update -qq && apt-get download -qq docker-registry; }; } &&
      dpkg-deb --fsys-tarfile docker-registry_*.deb | tar -x --strip-components 3 ./usr/bin/docker-registry &&
      rm docker-registry_*.deb && mv docker-registry bin/registry) >&2 || die "could not fetch Debian's package docker-registry"
  fi
  echo "$prefix"
}

# Microsoft publishes Azurite on npm. It goes beside conda-forge's Node.js, since it needs a recent one.
azurite() {
  local prefix
  prefix=$(conda_env "azurite-$azurite" nodejs=22) || exit
  [[ -x $prefix/bin/azurite-blob ]] ||
    PATH=$prefix/bin:$PATH npm install --global --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel error "azurite@$azurite" >&2 ||
    die "could not install Azurite from npm"
  echo "$prefix/bin"
}

case ${1:-} in
azurite) azurite ;;
registry) registry ;;
envtest) envtest ;;
helm) program helm "kubernetes-helm=$helm" "helm.sh/helm/v${helm%%.*}/cmd/helm@v$helm" ;;
golangci-lint) program golangci-lint "golangci-lint=$golangci" "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci" ;;
actionlint) program actionlint "actionlint=$actionlint" "github.com/rhysd/actionlint/cmd/actionlint@v$actionlint" ;;
conda) (($# > 2)) || die "usage: $0 conda NAME SPEC..."; conda_env "${@:2}" ;;
*) die "usage: $0 envtest | helm | golangci-lint | actionlint | registry | azurite | conda NAME SPEC..." ;;
esac
