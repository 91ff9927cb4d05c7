package main

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The clock stands still throughout, so the conditions wait for no timer.
func TestConditionsFollowDamageThatRunCannotMend(t *testing.T) {
	dynamicRouting := func(on string) ovsdb.OvsMap {
		return ovsdb.OvsMap{GoMap: map[any]any{"dynamic-routing": on, "dynamic-routing-redistribute": "connected-as-host,nat"}}
	}
	for name, test := range map[string]struct {
		damage, repair func(*rig)
		ready          string
		endsLeak       bool
	}{
		"lost gateway": {
			damage: func(r *rig) { r.cloud.SetGateway("r1") },
			repair: func(r *rig) { r.cloud.SetGateway("r1", "203.0.113.10/24") },
			ready:  "False GatewayLost",
		},
		"lost interface": {
			damage: func(r *rig) { r.cloud.Detach("r1", "blue") },
			repair: func(r *rig) { r.cloud.Attach("r1", "blue", "10.0.1.1/24") },
			ready:  "False InterfaceMissing",
		},
		"lost switch": {
			damage: func(r *rig) { r.cloud.DeleteSwitch("blue") },
			repair: func(r *rig) { addNetwork(r.cloud, blue) },
			ready:  "False NoSwitch", endsLeak: true,
		},
		"disabled router": {
			damage: func(r *rig) { r.setRouter("r1", "enabled", false) },
			repair: func(r *rig) { r.setRouter("r1", "enabled", true) },
			ready:  "False RouterDown",
		},
		"dynamic routing turned off": {
			damage: func(r *rig) { r.setRouter(bgpRouter, "options", dynamicRouting("false")) },
			repair: func(r *rig) { r.setRouter(bgpRouter, "options", dynamicRouting("true")) },
			ready:  "False NoDynamicRouting",
		},
		"lost BGP router": {
			damage: func(r *rig) { r.cloud.DeleteRouter(bgpRouter) },
			repair: func(r *rig) { r.cloud.BGPRouter(bgpRouter, "203.0.113.1/24") },
			ready:  "False NoBGPRouter",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(_ *testing.T, r *rig) {
				r.leaked("blue", blue)
				test.damage(r)
				if test.endsLeak {
					r.requireStatus("blue", test.ready, "False Absent", "")
					r.requireWithdrawn(blue)
				} else {
					r.requireStatus("blue", test.ready, "True Present", blue.CIDR)
				}
				test.repair(r)
				r.requireWorking("blue", blue)
			})
		})
	}
}

func TestOneLeaksDamageLeavesAnotherReady(t *testing.T) {
	inBothModes(t, func(_ *testing.T, r *rig) {
		r.leaked("red", red)
		r.leaked("green", green)
		r.cloud.SetGateway("r1")
		r.requireStatus("green", "False GatewayLost", "True Present", green.CIDR)
		r.requireWorking("red", red)
	})
}

func TestWipedRoutesComeBackAtOnce(t *testing.T) {
	inBothModes(t, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.cloud.WipeRoutes(bgpRouter)
		r.requireWorking("blue", blue)
	})
}

func TestALeakIsNotReadyUntilItsRepairCommits(t *testing.T) {
	inBothModes(t, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.nb.readOnly.Store(true)
		r.cloud.WipeRoutes(bgpRouter)
		r.requireStatus("blue", "False RowMissing", "True Present", blue.CIDR)
		r.nb.readOnly.Store(false)
		r.advance(time.Second)
		r.requireWorking("blue", blue)
	})
}

func TestAStolenGatewayAddressShowsWithinTheSyncPeriod(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.cloud.Port("public", "thief", "203.0.113.10")
		r.advance(syncPeriod)
		r.requireStatus("blue", "False NextHopTaken", "True Present", blue.CIDR)
		r.cloud.DeletePort("public", "thief")
		r.advance(syncPeriod)
		r.requireWorking("blue", blue)
	})
}

func TestADatabaseOutOfReachIsUnknown(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.nb.down.Store(true)
		r.advance(syncPeriod)
		r.requireStatus("blue", "Unknown Error", "Unknown Error", blue.CIDR)
		r.create("green", green)
		r.requireStatus("green", "Unknown Error", "Unknown Error", "")

		r.nb.down.Store(false)
		r.advance(time.Second)
		r.requireWorking("blue", blue)
		r.requireWorking("green", green)
	})
}

func TestARefusalOutlastsAPassThatOnlyRepairs(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.create("red", red)
		r.cloud.WipeRoutes(bgpRouter)
		r.requireWorking("blue", blue)
		r.requireStatus("red", "False Overlap", "False Absent", "")
	})
}

func TestAStartCatchesUp(t *testing.T) {
	inBothModes(t, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.leaked("green", green)
		r.stop()
		r.setFinalizers("blue")
		r.remove("blue")
		r.cloud.WipeRoutes(bgpRouter)
		r.start()
		r.requireWithdrawn(blue)
		r.requireWorking("green", green)
	})
}

func TestAFailedListIsNotAnEmptyOne(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.stop()
		r.faults.List = func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errReset
		}
		r.start()
		r.requireReachable(blue)
	})
}

func TestAnotherHostsLeakIsLeftAlone(t *testing.T) {
	inMode(t, leak.Prefixes, func(t *testing.T, r *rig) {
		r.leaked("web", blue)
		namesake, err := (&LeakedSubnet{Spec: green}).subnet()
		require.NoError(t, err)
		namesake.ID = "web"
		_, err = r.operator.Enable(t.Context(), namesake)
		require.NoError(t, err)

		r.remove("web")
		r.requireWithdrawn(blue)
		r.requireReachable(green)
	})
}

func TestALostLedgerDoesNotLetInAReservedRange(t *testing.T) {
	inMode(t, leak.Prefixes, func(t *testing.T, r *rig) {
		_, err := r.operator.Configure(t.Context(), func(s *leak.Settings) { s.Reserved = []netip.Prefix{netip.MustParsePrefix(green.CIDR)} })
		require.NoError(t, err)
		r.leaked("blue", blue)
		r.create("green", green)

		r.deleteLedger() // a running controller puts it back
		r.requireWorking("blue", blue)
		r.requireStatus("green", "False Overlap", "False Absent", "")

		r.stop()
		r.deleteLedger() // a new one has no copy
		r.start()
		require.Equal(t, "False LedgerLost", summary(r.object("green"), conditionReady))
		r.requireWithdrawn(green)
		r.requireReachable(blue)
	})
}

func TestTheWrongDatabaseDoesNotReleaseTheFinalizer(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.stop()
		r.nb = &flakyDB{DB: ovnfake.New()}
		r.remove("blue")
		r.start()
		r.requireStatus("blue", "False NoBGPRouter", "Unknown NoBGPRouter", blue.CIDR)
	})
}
