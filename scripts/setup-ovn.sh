#!/usr/bin/env bash
# Gives the tests OVN 25.03 or later, Open vSwitch and FRR. Where the machine
# lacks them, it unpacks Debian trixie's into a cache folder, which internal/lab
# searches. It also unpacks bookworm's OVN 23.03 there, for the tests of external
# mode, and promtool, Graphviz and systemd-analyze, which judge the alert rules, the
# graphs and the units. It installs nothing, and needs apt but not root.
#
# The cache is $OVNLEAK_CACHE, or ovnleak under $XDG_CACHE_HOME or ~/.cache.
# Delete it to start afresh.
set -euo pipefail

. "$(dirname "$0")/debian.sh"

control_plane=(usr/bin/ovn-{northd,nbctl,sbctl,appctl,trace} usr/bin/ovsdb-{tool,client} usr/sbin/ovsdb-server)
chassis=(usr/bin/{ovn-controller,ovs-{vsctl,ofctl,appctl},vtysh,ip} usr/lib/openvswitch-switch/ovs-vswitchd usr/lib/frr/{zebra,bgpd,bfdd,mgmtd,staticd})

have_ovn() {
	[[ -n ${OVN_PREFIX:-} ]] && return
	[[ $(ovn-northd --version 2>/dev/null) =~ ([0-9]+)\.([0-9]{2})\. ]] &&
		((${BASH_REMATCH[1]}${BASH_REMATCH[2]} >= 2503))
}

have_frr() { PATH=$PATH:/usr/lib/frr:/usr/libexec/frr have bgpd; }

# wrap gives the folder $1, which holds a Debian release in root/, the bin/ and share/
# of an installation prefix, with the programs that follow. Each runs through that
# release's own dynamic loader, so it needs no chroot and is the same process as its wrapper.
wrap() (
	cd "$1"
	shift
	mkdir bin
	ln -s root/usr/share share
	shopt -s nullglob
	local loaders=(root{/usr,}/lib/*-linux-*/ld-linux*.so.*)
	local loader=${loaders[0]} program
	local libs=lib/$(basename "${loader%/*}")
	for program; do
		[[ -x root/$program ]] || die "the packages have no /$program"
		cat >"bin/${program##*/}" <<-EOF
			#!/bin/sh
			p=\${0%/*}/..
			exec "\$p/$loader" --library-path "\$p/root/usr/$libs:\$p/root/usr/$libs/systemd:\$p/root/usr/$libs/frr:\$p/root/$libs" "\$p/root/$program" "\$@"
		EOF
	done
	chmod +x bin/*
	[[ ! -e root/usr/bin/ovs-pki ]] || ln -s ../root/usr/bin/ovs-pki bin/ # a shell script
	[[ ! -e bin/dot ]] || GVBINDIR=$PWD/root/usr/$libs/graphviz bin/dot -c # lists its plugins, as installing would
)

# unpack puts the packages $3 of the Debian release $2 into the cache's folder $1, and
# wraps the programs that follow, the first of which must run. One rename publishes the
# result, so no test sees half of it.
unpack() (
	local prefix=$cache/$1 release=$2 packages=$3
	shift 3
	[[ ! -d $prefix ]] || return 0
	have apt-get || die "this machine has no apt, so it cannot get Debian $release's $packages; install them (OVN must be 25.03 or later, and OVN_PREFIX can name it)"
	extract "$prefix" "$release" "$packages"
	local version
	wrap "$work/prefix" "$@"
	version=$("$work/prefix/bin/${1##*/}" --version 2>&1) || die "$release's ${1##*/} does not run here"
	mv -T "$work/prefix" "$prefix" 2>/dev/null || [[ -d $prefix ]] || die "cannot create $prefix" # another run may win
	say "${version%%$'\n'*} is ready"
)

if ! { have_ovn && have_frr; }; then
	unpack trixie trixie ovn-central,ovn-host,openvswitch-switch,frr,iproute2 "${control_plane[@]}" "${chassis[@]}"
fi
unpack bookworm bookworm ovn-central "${control_plane[@]}"
if ! { have promtool && have dot; }; then
	unpack judges trixie promtool,graphviz usr/bin/{promtool,dot}
fi
unpack systemd trixie systemd usr/bin/systemd-analyze
