#!/usr/bin/env bash
# Prints the path of the pinned gotestsum, after building it into the cache of
# setup-ovn.sh if need be. No go.mod lists it, so it is in no host's module graph.
set -euo pipefail

version=1.13.0
cache=${OVNLEAK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ovnleak}
bin=$cache/gotestsum-$version/bin

[[ -x $bin/gotestsum ]] || GOBIN=$bin go install "gotest.tools/gotestsum@v$version" >&2
echo "$bin/gotestsum"
