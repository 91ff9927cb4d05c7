#!/usr/bin/env bash
# Gives e2e/openstack Debian trixie's Keystone, Neutron and openstack client. It unpacks them
# into the cache that setup-ovn.sh describes, as a root for chroot. It installs nothing, and
# needs apt and root.
set -euo pipefail

. "$(dirname "$0")/debian.sh"

prefix=$cache/openstack
[[ ! -d $prefix ]] || exit 0
have apt-get || die "this machine has no apt, so it cannot get Debian's OpenStack"
((EUID == 0)) || die "OpenStack runs under chroot, so run this as root"

extract "$prefix" trixie python3,python3-neutron,neutron-common,python3-keystone,python3-openstackclient,openvswitch-common,base-files,dash,coreutils
root=$work/prefix/root

# Installing the packages would have made these.
echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
echo 'root:x:0:' >"$root/etc/group"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
mkdir -p "$root/etc/ssl/certs" "$root/dev/shm"
cat "$root"/usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
: >"$root/dev/null" # a plain file will do, and needs no right to make devices

# Neutron opens a second session inside a transaction when it sets a router's gateway. SQLite
# has one lock, so that would wait for ever. Without BEGIN, each statement commits by itself.
engines=$root/usr/lib/python3/dist-packages/oslo_db/sqlalchemy/engines.py
grep -q '"BEGIN"' "$engines" || die "oslo.db has changed: $engines no longer sends BEGIN"
sed -i 's/"BEGIN"/"SELECT 1"/' "$engines"

# Each test starts from a copy of /seed, which holds Keystone's keys and both databases.
# The only user is admin, whose password is "secret".
mkdir "$root/seed"
cat >"$root/seed/keystone.conf" <<-EOF
	[database]
	connection = sqlite:///keystone.db
	sqlite_synchronous = false
	[identity]
	password_hash_rounds = 4
	[fernet_tokens]
	key_repository = keys
	[fernet_receipts]
	key_repository = keys
EOF
env -i PATH=/usr/bin "$(command -v chroot)" "$root" /bin/sh -e >"$work/log" 2>&1 <<-'EOF' || { tail -n 20 "$work/log" >&2; die "cannot make OpenStack's databases"; }
	cd /seed
	python3 -c 'import sqlite3; [sqlite3.connect(f).execute("PRAGMA journal_mode=WAL") for f in ("keystone.db", "neutron.db")]'
	manage='keystone-manage --config-file keystone.conf'
	$manage db_sync
	$manage fernet_setup --keystone-user root --keystone-group root
	$manage bootstrap --bootstrap-password secret
	python3 -c '
	import sqlalchemy
	from neutron.db.migration.models import head
	head.get_metadata().create_all(sqlalchemy.create_engine("sqlite:///neutron.db"))'
EOF

mv -T "$work/prefix" "$prefix" 2>/dev/null || [[ -d $prefix ]] || die "cannot create $prefix" # another run may win
say "OpenStack is ready"
