package evpn_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/evpn"
)

func TestARouteWithNoPathIsNotAnnounced(t *testing.T) {
	t.Parallel()
	a := startCloud(t).start("c1", func(_ *agent, c *evpn.Config) { c.Reaches = func(netip.Prefix) bool { return false } })
	await(t, "the verdict", func() bool {
		s := a.status.Load()
		return s != nil && slices.ContainsFunc(s.Verdicts, func(v evpn.Verdict) bool { return v.Reason == evpn.NoPath })
	})
	assert.False(t, a.announces(fip))
}
