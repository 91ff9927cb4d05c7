#!/usr/bin/env bash
# Prints the path of the pinned golangci-lint, after putting it in the cache of
# setup-ovn.sh if need be. Building it takes minutes, so where there is a
# micromamba it takes conda-forge's.
set -euo pipefail

version=2.12.2
cache=${OVNLEAK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ovnleak}
prefix=$cache/golangci-lint-$version

if [[ ! -x $prefix/bin/golangci-lint ]]; then
	micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "golangci-lint=$version" &>/dev/null ||
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version" >&2
fi
echo "$prefix/bin/golangci-lint"
