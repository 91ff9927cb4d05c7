package lab

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Remote is a TCP address on loopback at which one of OVN's databases listens.
type Remote struct {
	Address string // such as "tcp:127.0.0.1:40000"

	box     *sandbox
	db      database
	passive string // the address as the server writes it
}

// NBRemote gives the Northbound database one more address, which a test can
// take away while the database's other clients carry on.
func (o *OVN) NBRemote(t testing.TB) Remote {
	t.Helper()
	return o.box.remote(t, northbound)
}

func (s *sandbox) remote(t testing.TB, db database) Remote {
	t.Helper()
	at := freeLoopback(t)
	r := Remote{Address: "tcp:" + at.String(), box: s, db: db, passive: fmt.Sprintf("ptcp:%d:%v", at.Port(), at.Addr())}
	r.Open(t)
	return r
}

// Open makes the database listen at r again.
func (r Remote) Open(t testing.TB) {
	t.Helper()
	r.control(t, "ovsdb-server/add-remote")
}

// Close makes the database stop listening at r, and end the connections there.
func (r Remote) Close(t testing.TB) {
	t.Helper()
	r.control(t, "ovsdb-server/remove-remote")
}

func (r Remote) control(t testing.TB, command string) {
	t.Helper()
	r.box.run(t, "ovn-appctl", "--target="+r.box.path(r.db.short+".ctl"), command, r.passive)
}

func freeLoopback(t testing.TB) netip.AddrPort {
	t.Helper()
	return FreePort(t, netip.MustParseAddr("127.0.0.1"))
}

// OpenStack is a real Keystone, and a real Neutron whose ML2/OVN driver writes
// to the lab's OVN. They run under chroot, in the root that
// scripts/setup-openstack.sh unpacks. Their databases are SQLite files in which
// each statement commits by itself, so Neutron cannot roll a request back.
//
// Keystone starts with an empty catalog and one user, admin, who has the
// password "secret" and the admin role in the project admin.
type OpenStack struct {
	Keystone, Neutron string // their URLs, which have no path

	box         *sandbox
	chroot      []string // the command that runs a program in the root, in this test's folder
	killNeutron func()
}

// StartOpenStack starts Keystone and Neutron, and does not wait for them.
// Neutron accepts no token until the catalog has Keystone's public endpoint.
// Without root it skips the test, or fails it when $CI is set.
func (o *OVN) StartOpenStack(t testing.TB) *OpenStack {
	t.Helper()
	root := filepath.Join(filepath.Dir(cachePrefix()), "openstack", "root")
	if os.Geteuid() != 0 {
		need(t, fmt.Errorf("OpenStack runs under chroot: %w", errNotAllowed))
	}
	if _, err := os.Stat(root); err != nil {
		need(t, fmt.Errorf("OpenStack is not in %s; run scripts/setup-openstack.sh, and then %w", root, errMissing))
	}
	dir, err := os.MkdirTemp(filepath.Join(root, "tmp"), "lab")
	need(t, err)
	t.Cleanup(func() { need(t, os.RemoveAll(dir)) })
	need(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "seed"))))

	keystone, neutron := freeLoopback(t), freeLoopback(t)
	s := &OpenStack{
		Keystone: "http://" + keystone.String(), Neutron: "http://" + neutron.String(),
		box:    o.box,
		chroot: []string{Tool(t, "chroot"), root, "/usr/bin/env", "-i", "-C", strings.TrimPrefix(dir, root), "PATH=/usr/bin", "LANG=C.UTF-8"},
	}
	config := fmt.Sprintf(neutronConfig, neutron.Port(), s.Keystone, o.NBRemote(t).Address, o.box.remote(t, southbound).Address)
	need(t, os.WriteFile(filepath.Join(dir, "neutron.conf"), []byte(config), 0o600))

	s.daemon(t, "keystone", "keystone-wsgi-public", "--host=127.0.0.1", fmt.Sprint("--port=", keystone.Port()), "--", "--config-file=keystone.conf")
	s.StartNeutron(t)
	return s
}

// StartNeutron starts neutron-server after [OpenStack.KillNeutron], and does not wait for it.
func (s *OpenStack) StartNeutron(t testing.TB) {
	t.Helper()
	s.killNeutron = s.daemon(t, "neutron", "neutron-server", "--config-file=neutron.conf")
}

// KillNeutron ends neutron-server without warning. Its workers end when they notice.
func (s *OpenStack) KillNeutron() { s.killNeutron() }

// NeutronLog returns what neutron-server has logged since its latest start.
func (s *OpenStack) NeutronLog(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(s.box.path("neutron.log"))
	need(t, err)
	return string(text)
}

// Command prepares a program of the root, whose name may follow variables as NAME=VALUE. It runs in the folder that holds
// neutron.conf, and is killed when t ends.
func (s *OpenStack) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return s.box.command(t.Context(), t, s.chroot[0], slices.Concat(s.chroot[1:], args)...)
}

func (s *OpenStack) daemon(t testing.TB, name string, args ...string) (kill func()) {
	t.Helper()
	return s.box.daemon(t, name, s.chroot[0], slices.Concat(s.chroot[1:], args)...)
}

// neutronConfig needs Neutron's port, Keystone's URL, and the addresses of the
// Northbound and Southbound databases. It does without a message queue and Nova.
const neutronConfig = `[DEFAULT]
bind_host = 127.0.0.1
bind_port = %d
core_plugin = ml2
service_plugins = ovn-router,port_forwarding
api_paste_config = /usr/share/neutron-common/api-paste.ini
api_workers = 1
rpc_workers = 0
rpc_state_report_workers = 0
transport_url = fake:/
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
state_path = .
[oslo_concurrency]
lock_path = .
[database]
connection = sqlite:///neutron.db
sqlite_synchronous = false
[quotas]
quota_driver = neutron.db.quota.driver_null.DbQuotaDriverNull
[keystone_authtoken]
auth_type = password
auth_url = %[2]s/v3
www_authenticate_uri = %[2]s/v3
interface = public
username = admin
password = secret
project_name = admin
user_domain_id = default
project_domain_id = default
[ml2]
mechanism_drivers = ovn
type_drivers = geneve,flat
tenant_network_types = geneve
extension_drivers = port_security
[ml2_type_geneve]
vni_ranges = 1:1000
max_header_size = 38
[ovn]
ovn_nb_connection = %s
ovn_sb_connection = %s
`
