package ovnfake

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCloudRemovesWhatItAdded(t *testing.T) {
	for name, roundTrip := range map[string]func(*Cloud){
		"port": func(c *Cloud) {
			c.Port("net1", "vm2")
			c.DeletePort("net1", "vm2")
		},
		"interface": func(c *Cloud) {
			c.Attach("bgp", "net1")
			c.Detach("bgp", "net1")
		},
		"gateway": func(c *Cloud) {
			c.SetGateway("bgp", "203.0.113.2/24")
			c.SetGateway("bgp", "203.0.113.3/24")
			c.SetGateway("bgp")
			c.SetGateway("bgp")
		},
		"switch": func(c *Cloud) {
			c.Switch("net2")
			c.Attach("r1", "net2", "10.0.2.1/24")
			c.Port("net2", "vm2", "10.0.2.5")
			c.DeleteSwitch("net2")
		},
		"router": func(c *Cloud) {
			c.Router("r2", "203.0.113.20/24")
			c.Attach("r2", "net1", "10.0.1.2/24")
			c.SNAT("r2", "203.0.113.20", "0.0.0.0/0")
			c.Route("r2", "0.0.0.0/0", "203.0.113.1")
			c.DeleteRouter("r2")
		},
		"BGP router": func(c *Cloud) {
			c.BGPRouter("bgp2", "203.0.113.2/24")
			c.DeleteRouter("bgp2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := New()
			c := smallCloud(t, db)
			before := db.Dump()
			roundTrip(c)
			assert.Equal(t, before, db.Dump())
		})
	}
}

func TestAttachAddsToAnInterface(t *testing.T) {
	c := smallCloud(t, New())
	c.Attach("r1", "net1", "10.0.2.1/24")
	assert.Equal(t, set("10.0.1.1/24", "10.0.2.1/24", "2001:db8:1::1/64"),
		c.query(routerPortTable, "networks", cond("name", "==", "r1-net1"))[0]["networks"])
}

// panicker is a TB whose Fatalf panics with its message.
type panicker struct{}

func (panicker) Helper()                           {}
func (panicker) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestCloudFailsTheTest(t *testing.T) {
	for want, misuse := range map[string]func(*Cloud, *DB){
		`0 rows of table Logical_Switch are named "net9"`:         func(c *Cloud, _ *DB) { c.Port("net9", "vm9") },
		`0 rows of table Logical_Router_Port are named "r1-net9"`: func(c *Cloud, _ *DB) { c.Detach("r1", "net9") },
		`are named "vm1"`:                      func(c *Cloud, _ *DB) { c.Port("net1", "vm1") },
		`port "vm1" is not on switch "public"`: func(c *Cloud, _ *DB) { c.DeletePort("public", "vm1") },
		`port "vm2": ParseAddr`:                func(c *Cloud, _ *DB) { c.Port("net1", "vm2", "10.0.1.6/24") },
		`router port "r1-gw": netip`:           func(c *Cloud, _ *DB) { c.SetGateway("r1", "203.0.113.10") },
		`"vm1" is not an address`:              func(c *Cloud, _ *DB) { c.FloatingIP("r1", "203.0.113.50", "vm1") },
		`2 rows of table Logical_Switch`: func(c *Cloud, _ *DB) {
			c.Switch("net1")
			c.DeleteSwitch("net1")
		},
		`unplugged`: func(c *Cloud, db *DB) {
			db.FailBeforeCommit(errors.New("unplugged"))
			c.Switch("net2")
		},
	} {
		t.Run(want, func(t *testing.T) {
			db := New()
			c := smallCloud(panicker{}, db)
			defer func() { assert.Contains(t, recover(), want) }()
			misuse(c, db)
		})
	}
}
