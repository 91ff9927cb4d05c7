package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

// These are the parts of the targets that need no clock.

func TestOneSubnetReadsNoMoreAmongTenTimesTheVMs(t *testing.T) {
	read := func(vmsEach int) (bytes []float64) {
		c := loadCloud(t, 100, 2+vmsEach).leakATenth(t)
		c.deliverBy(t, leak.DeliveryHandoff)
		p := newProxy(t, c.address)
		for _, args := range [][]string{{"subnet", "show", c.leaked[1].ID}, {"subnet", "set", "--leak-routes", c.unleaked[1].CIDR.String()}} {
			bytes = append(bytes, p.during(func() { ovnleak(t, p.address, args...) }).received)
		}
		return bytes
	}
	few, many := read(2), read(20)
	// The margin is for the ports of the subnet's own network.
	assert.Less(t, many[0], 1.05*few[0], "show")
	assert.Less(t, many[1], 1.05*few[1], "set")
}

// No test can wait for ever, so this one has serve sit through other people's changes.
// Its repair of a route then shows that it has seen them all.
func TestServeSendsNoSelectOnceItIsReady(t *testing.T) {
	c := usualCloud(t, 40)
	c.deliverBy(t, leak.DeliveryHandoff)
	p := newProxy(t, c.address)
	var serve daemon
	starting := p.during(func() { serve = startServe(t, p.address) })
	require.NotZero(t, starting.selects, "the proxy can see a read")

	passed := p.during(func() {
		for _, ops := range c.vmLives(t, 15) {
			c.transact(t, ops...)
		}
		c.wipeRoute(t, serve, c.leaked[0])
	})
	assert.Zero(t, passed.selects)
}

func TestAGETReadsNoMoreInTenTimesTheCloud(t *testing.T) {
	read := func(networks int) float64 {
		site := newRESTSite(t, usualCloud(t, networks))
		var cost restCost
		for _, s := range []leak.Subnet{site.leaked[0], site.unleaked[0]} {
			cost.add(t, site, func() error { return site.serve.get(s.ID) })
		}
		return cost.received
	}
	const probes = 200 // bytes, since a probe of the connection may fall among the requests
	assert.LessOrEqual(t, read(200), read(20)+probes)
}
