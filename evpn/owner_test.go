package evpn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/evpn"
)

func TestDecide(t *testing.T) {
	bindings := map[string]evpn.Binding{
		"up": {Chassis: "c1", Up: true}, "down": {Chassis: "c1"}, "unbound": {Up: true},
		"vip":  {Chassis: "c2", Up: true, Virtual: true},
		"cr-a": {Chassis: "g1"}, "cr-b": {Chassis: "g2"},
	}
	behind := func(w ...evpn.Workload) evpn.Advertisement {
		return evpn.Advertisement{Workloads: w, Gateways: []string{"cr-a"}}
	}
	for name, c := range map[string]struct {
		route evpn.Advertisement
		owner string
		why   evpn.Reason
	}{
		"the VM's chassis, not the gateway's": {behind(evpn.Workload{Port: "up"}), "c1", evpn.WorkloadBound},
		"a port that is down":                 {behind(evpn.Workload{Port: "down"}), "", evpn.WorkloadDown},
		"up on no chassis":                    {behind(evpn.Workload{Port: "unbound"}), "", evpn.WorkloadUnbound},
		"a missing port":                      {behind(evpn.Workload{}), "", evpn.WorkloadUnbound},
		"the parent, not the virtual port":    {behind(evpn.Workload{Port: "vip", Parent: "up"}), "c1", evpn.WorkloadBound},
		"a parent that is down":               {behind(evpn.Workload{Port: "vip", Parent: "down"}), "", evpn.WorkloadDown},
		"no parent":                           {behind(evpn.Workload{Port: "vip"}), "", evpn.Unclaimed},
		"two ports":                           {behind(evpn.Workload{Port: "up"}, evpn.Workload{Port: "down"}), "", evpn.Ambiguous},
		"the first bound gateway":             {evpn.Advertisement{Gateways: []string{"unbound", "cr-b", "cr-a"}}, "g2", evpn.GatewayBound},
		"no bound gateway":                    {evpn.Advertisement{Gateways: []string{"unbound"}}, "", evpn.GatewayUnbound},
	} {
		t.Run(name, func(t *testing.T) {
			v := evpn.Decide(c.route, bindings)
			assert.Equal(t, c.owner, v.Owner())
			assert.Equal(t, c.why, v.Reason)
			for _, chassis := range chassisNames {
				assert.Equal(t, chassis == c.owner, v.On(chassis, true).Owner() != "", chassis)
				assert.Empty(t, v.On(chassis, false).Owner(), chassis)
			}
			if c.owner != "" {
				assert.Equal(t, evpn.VNINotReady, v.On(c.owner, false).Reason)
				assert.Equal(t, evpn.NotLocal, v.On("other", false).Reason)
			}
		})
	}
}
