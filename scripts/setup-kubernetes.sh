#!/usr/bin/env bash
# Gives the test of examples/controller a kube-apiserver and an etcd. Where neither
# $KUBEBUILDER_ASSETS nor the PATH has them, it puts conda-forge's into the cache of
# setup-ovn.sh, which that test searches. It then needs micromamba, but not root.
set -euo pipefail

kubernetes=1.34.3
etcd=3.4.16
cache=${OVNLEAK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ovnleak}
pinned=kubernetes-$kubernetes-etcd-$etcd

say() { echo "setup-kubernetes: $*" >&2; }
die() { say "$@"; exit 1; }
have() { PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH command -v "$1" >/dev/null; }

if have kube-apiserver && have etcd; then
	exit 0
fi

if [[ ! -d $cache/$pinned ]]; then
	have micromamba || die "this machine has no micromamba; install it, or put kube-apiserver and etcd on the PATH or in \$KUBEBUILDER_ASSETS"
	say "installing conda-forge's kube-apiserver and etcd into $cache/$pinned"
	mkdir -p "$cache"
	work=$(mktemp -d "$(realpath "$cache")/setup.XXXXXX")
	trap 'rm -rf --one-file-system "$work"' EXIT

	# Both programs are static, so they need neither their packages' dependencies nor a prefix.
	CONDA_PKGS_DIRS=$work/packages micromamba create --yes --no-deps --root-prefix "$work/root" --prefix "$work/prefix" \
		--override-channels --channel conda-forge "kubernetes-server==$kubernetes" "etcd==$etcd" >"$work/log" 2>&1 || {
		tail -n 20 "$work/log" >&2
		die "micromamba failed; it needs the network, and both packages for this machine's architecture"
	}
	mkdir "$work/bin"
	for program in kube-apiserver etcd; do
		mv "$work/prefix/bin/$program" "$work/bin"
		"$work/bin/$program" --version >/dev/null || die "conda-forge's $program does not run here"
	done

	# One rename publishes the result, so no test sees half of it.
	mv -T "$work/bin" "$cache/$pinned" 2>/dev/null || [[ -d $cache/$pinned ]] || die "cannot create $cache/$pinned" # another run may win
	say "Kubernetes $kubernetes and etcd $etcd are ready"
fi

# The test follows this link, so it need not know the versions.
ln -sfn "$pinned" "$cache/kubernetes"
