#!/usr/bin/env bash
# Gives the tests OVN 25.03 or later, Open vSwitch and FRR. Where the machine
# lacks them, it unpacks Debian trixie's into a cache folder, which internal/lab
# searches. It installs nothing, and needs apt but not root.
#
# The cache is $OVNLEAK_CACHE, or ovnleak under $XDG_CACHE_HOME or ~/.cache.
# Delete it to start afresh.
set -euo pipefail

cache=${OVNLEAK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ovnleak}
prefix=$cache/trixie
packages=ovn-central,ovn-host,openvswitch-switch,frr,iproute2

say() { echo "setup-ovn: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

have_ovn() {
	[[ -n ${OVN_PREFIX:-} ]] && return
	[[ $(ovn-northd --version 2>/dev/null) =~ ([0-9]+)\.([0-9]{2})\. ]] &&
		((${BASH_REMATCH[1]}${BASH_REMATCH[2]} >= 2503))
}

have_frr() { PATH=$PATH:/usr/lib/frr:/usr/libexec/frr have bgpd; }

# borrow_mmdebstrap unpacks the machine's own mmdebstrap package into $1, with
# package lists of its own, and puts it on the PATH.
borrow_mmdebstrap() {
	local apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o "APT::Sandbox::User=$(id -un)")
	mkdir -p "$1/lists/partial"
	"${apt[@]}" update || true # one unreachable source need not matter
	(cd "$1" && "${apt[@]}" download mmdebstrap) || die "cannot download mmdebstrap; install it"
	dpkg-deb --extract "$1"/mmdebstrap_*.deb "$1"
	PATH=$1/usr/bin:$PATH
}

# wrap gives the folder $1, which holds trixie in root/, the bin/ and share/ of
# an installation prefix. Each program runs through trixie's own dynamic loader,
# so it needs no chroot and is the same process as its wrapper.
wrap() (
	cd "$1"
	mkdir bin
	ln -s root/usr/share share
	local loaders=(root/usr/lib/*-linux-*/ld-linux*.so.*)
	local loader=${loaders[0]} libs=${loaders[0]%/*} program
	for program in \
		root/usr/bin/ovn-{northd,controller,nbctl,sbctl,appctl,trace} \
		root/usr/bin/ovs-{vsctl,ofctl,appctl} root/usr/bin/ovsdb-{tool,client} \
		root/usr/sbin/ovsdb-server root/usr/lib/openvswitch-switch/ovs-vswitchd \
		root/usr/lib/frr/{zebra,bgpd,bfdd,mgmtd,staticd} root/usr/bin/{vtysh,ip}; do
		[[ -x $program ]] || die "trixie has no ${program#root}"
		cat >"bin/${program##*/}" <<-EOF
			#!/bin/sh
			p=\${0%/*}/..
			exec "\$p/$loader" --library-path "\$p/$libs:\$p/$libs/frr" "\$p/$program" "\$@"
		EOF
	done
	chmod +x bin/*
	ln -s ../root/usr/bin/ovs-pki bin/ # a shell script
)

if [[ -d $prefix ]] || { have_ovn && have_frr; }; then
	exit 0
fi
have apt-get || die "this machine has no apt; install OVN 25.03 or later and FRR, or set OVN_PREFIX"

# One rename publishes the result, so no test sees half of it.
say "unpacking Debian trixie's OVN, Open vSwitch and FRR into $prefix"
mkdir -p "$cache"
work=$(mktemp -d "$(realpath "$cache")/setup.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
mkdir "$work/prefix"

have mmdebstrap || borrow_mmdebstrap "$work/tools"
mode=chrootless
((EUID != 0)) || mode=root
mmdebstrap --mode=$mode --variant=extract --include=$packages trixie "$work/prefix/root" >"$work/log" 2>&1 || {
	tail -n 20 "$work/log" >&2
	die "mmdebstrap failed; it needs the network, and a debian-archive-keyring that knows trixie"
}
rm -rf --one-file-system "$work/prefix/root/dev"
wrap "$work/prefix"
version=$("$work/prefix/bin/ovn-northd" --version) || die "trixie's ovn-northd does not run here"
mv -T "$work/prefix" "$prefix" 2>/dev/null || [[ -d $prefix ]] || die "cannot create $prefix" # another run may win
say "${version%%$'\n'*} is ready"
