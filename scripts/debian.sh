# shellcheck shell=bash
# What the scripts that unpack Debian's packages share.

cache=${OVNLEAK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ovnleak}

say() { echo "$(basename "$0" .sh): $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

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

# extract unpacks the packages $3 of the Debian release $2 into $work/prefix/root. It makes the
# folder $work, which goes when the shell ends. The caller then renames $work/prefix to $1.
extract() {
	local prefix=$1 release=$2 packages=$3 mode=chrootless
	say "unpacking Debian $release's $packages into $prefix"
	mkdir -p "$cache"
	work=$(mktemp -d "$(realpath "$cache")/setup.XXXXXX")
	trap 'rm -rf --one-file-system "$work"' EXIT
	chmod 755 "$work"
	mkdir "$work/prefix"

	have mmdebstrap || borrow_mmdebstrap "$work/tools"
	((EUID != 0)) || mode=root
	mmdebstrap --mode=$mode --variant=extract --include="$packages" "$release" "$work/prefix/root" >"$work/log" 2>&1 || {
		tail -n 20 "$work/log" >&2
		die "mmdebstrap failed; it needs the network, and a debian-archive-keyring that knows $release"
	}
	rm -rf --one-file-system "$work/prefix/root/dev"
}
