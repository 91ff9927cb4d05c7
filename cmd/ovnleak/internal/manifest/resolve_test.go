package manifest

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

// resolve uses a cloud whose one subnet, "a", is on r1, r2 and a router without
// a gateway.
func resolve(entries []Entry, present ...leak.Leak) *Resolution {
	return File{Leaks: entries}.Resolve(Cloud{Owner: "us", Leaks: present, Candidates: func(id string) []leak.Subnet {
		if id != "a" {
			return nil
		}
		via := func(router string, gateways ...netip.Addr) leak.Subnet {
			return leak.Subnet{
				ID: id, CIDR: pfx("10.1.0.0/24"), Network: leak.Network{ID: "net", Type: leak.Geneve, Switch: "sw"},
				Router: leak.Router{ID: router, Gateways: gateways},
			}
		}
		return []leak.Subnet{via("r1", addr("203.0.113.1")), via("r2", addr("198.51.100.1")), via("nogw")}
	}})
}

func leaked(router, owner string) []leak.Leak {
	return []leak.Leak{{SubnetID: "a", CIDR: pfx("10.1.0.0/24"), RouterID: router, Owner: owner}}
}

func TestResolve(t *testing.T) {
	for name, test := range map[string]struct {
		entry   Entry
		present []leak.Leak
		router  string // empty: left out
		warning leak.Code
		refusal string
	}{
		"the best router":             {router: "r1"},
		"the present router":          {present: leaked("r2", "us"), router: "r2"},
		"the file's router":           {entry: Entry{Router: "r2"}, present: leaked("r1", "us"), router: "r2"},
		"a detached router":           {entry: Entry{Router: "gone"}, router: "r1", warning: routerChanged},
		"another CIDR":                {entry: Entry{CIDR: pfx("10.1.0.0/16")}, refusal: "its CIDR is 10.1.0.0/24, not 10.1.0.0/16"},
		"another network":             {entry: Entry{Network: "old"}, refusal: `its network is "net", not "old"`},
		"a lost gateway, in place":    {entry: Entry{Router: "nogw"}, present: leaked("nogw", "us"), router: "nogw"},
		"a lost gateway, to restore":  {entry: Entry{Router: "nogw"}, refusal: "gateway"},
		"a gateway that is back":      {entry: Entry{Router: "r2", GatewayLost: true}, router: "r2"},
		"another owner's, as stated":  {entry: Entry{Owner: "kube"}, present: leaked("r1", "kube")},
		"another owner's, unstated":   {entry: Entry{Router: "r2"}, present: leaked("r1", "kube"), warning: otherOwner},
		"another owner's, to restore": {entry: Entry{Owner: "kube"}, refusal: `it belongs to owner "kube"`},
		"another owner's, now ours":   {entry: Entry{Owner: "kube"}, present: leaked("r2", "us"), router: "r2"},
	} {
		t.Run(name, func(t *testing.T) {
			test.entry.Subnet, test.entry.Line = "a", 7
			r := resolve([]Entry{test.entry}, test.present...)
			var router string
			for _, s := range r.Subnets {
				router += s.Router.ID
			}
			var warning leak.Code
			for _, w := range r.Warnings {
				warning += w.Code
			}
			assert.Equal(t, test.router, router)
			assert.Equal(t, test.warning, warning)
			if test.refusal == "" {
				assert.Empty(t, r.Refusals)
				return
			}
			require.Len(t, r.Refusals, 1)
			assert.ErrorIs(t, r.Refusals[0].Err, leak.ErrInvalid)
			assert.Contains(t, r.Refusals[0].String(), `line 7: subnet "a": `)
			assert.Contains(t, r.Refusals[0].String(), test.refusal)
		})
	}
}

func TestEveryRefusalIsListed(t *testing.T) {
	r := resolve([]Entry{{Subnet: "x", Line: 1}, {Subnet: "a", Line: 2}, {Subnet: "y", Line: 3}})
	require.Len(t, r.Refusals, 2)
	assert.Contains(t, r.Refusals[1].String(), `line 3: subnet "y": there is no such subnet`)
}

func TestUnlistedLeaksOfOtherOwnersAreReported(t *testing.T) {
	assert.Empty(t, resolve(nil, leaked("r1", "us")...).Warnings)
	warnings := resolve(nil, leaked("r1", "kube")...).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, `stays leaked because it belongs to owner "kube"`)
}

func TestReroute(t *testing.T) {
	unreachable := &leak.Error{SubnetID: "a", Cause: leak.ErrNoProvider}
	assert.False(t, resolve([]Entry{{Subnet: "a", Router: "r1"}}).Reroute(unreachable), "the file chose the router")

	r := resolve([]Entry{{Subnet: "a", Line: 7}})
	assert.False(t, r.Reroute(nil))
	assert.False(t, r.Reroute(&leak.Error{SubnetID: "a", Cause: leak.ErrOverlap}))
	require.True(t, r.Reroute(unreachable))
	assert.Equal(t, "r2", r.Subnets[0].Router.ID)
	assert.False(t, r.Reroute(unreachable), "the last router has no gateway")
	assert.ErrorContains(t, r.Locate(unreachable), "line 7: ")
}
