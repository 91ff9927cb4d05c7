package lab

import "testing"

// SwitchDatabase is Open vSwitch's database with no switch behind it, which needs no privilege.
type SwitchDatabase struct {
	Address string
	box     *sandbox
}

// StartSwitchDatabase starts an initialised database that has no bridges.
func StartSwitchDatabase(t testing.TB) *SwitchDatabase {
	t.Helper()
	box := newSandbox(t)
	socket := box.path("db.sock")
	box.run(t, "ovsdb-tool", "create", "conf.db", vswitchSchema(t))
	box.daemon(t, "conf", "ovsdb-server", "--remote=punix:"+socket, "conf.db")
	box.await(t, "Open vSwitch's database", listening(socket))
	d := &SwitchDatabase{"unix:" + socket, box}
	d.VSCtl(t, "init")
	return d
}

// VSCtl runs ovs-vsctl, and returns its output without the last newline.
func (d *SwitchDatabase) VSCtl(t testing.TB, args ...string) string {
	t.Helper()
	return d.box.run(t, "ovs-vsctl", append([]string{"--no-wait", "--db=" + d.Address}, args...)...)
}
