package main

import (
	"context"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

func TestSyncCleansUpAfterAResourceThatVanished(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.leaked("green", green)
		r.stripFinalizer("blue")
		require.NoError(t, r.sync(t.Context()))
		r.requireReachable(blue) // it is still wanted

		r.remove("blue")
		require.NoError(t, r.sync(t.Context()))
		r.requireWithdrawn(blue)
		r.requireReachable(green)
	})
}

func TestAFailedListIsNotAnEmptyOne(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("blue", blue)
	r.live = interceptor.NewClient(r.api, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errReset
		},
	})
	require.ErrorIs(t, r.sync(t.Context()), errReset)
	r.requireReachable(blue)
}

func TestARefusedModeAdmitsNothingAndStillRepairs(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.db.SetVersion("25.03.0")
	r.leaked("blue", blue)
	r.cloud.WipeRoutes(bgpRouter)

	r.advertise = leak.Hosts
	require.ErrorIs(t, r.sync(t.Context()), leak.ErrOldOVN)
	r.create("green", green)
	r.postpone("green")
	r.requireStatus("green", "False OldOVN", "False Absent", "")
	require.ErrorIs(t, r.sync(t.Context()), leak.ErrOldOVN)
	r.requireWithdrawn(green)

	r.advertise = leak.Prefixes
	r.requireReachable(blue)
}

func TestAnotherHostsLeakIsLeftAlone(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("web", blue)
	other, err := lifecycle.New(r.db, lifecycle.Config{Owner: "neutron"})
	require.NoError(t, err)
	namesake := r.object("web")
	namesake.Spec = green
	s, err := namesake.subnet()
	require.NoError(t, err)
	s.ID = "web"
	_, err = other.Enable(t.Context(), s)
	require.NoError(t, err)

	r.remove("web")
	r.settle("web")
	require.NoError(t, r.sync(t.Context()))
	r.requireWithdrawn(blue)
	r.requireReachable(green)
}

func TestALostLedgerDoesNotLetInAReservedRange(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("blue", blue)
	_, err := r.leaks.Configure(t.Context(), func(s *leak.Settings) { s.Reserved = []netip.Prefix{netip.MustParsePrefix(green.CIDR)} })
	require.NoError(t, err)
	r.create("green", green)
	r.postpone("green")

	all := []ovsdb.Condition{ovsdb.NewCondition("name", ovsdb.ConditionNotEqual, "")}
	_, err = r.db.Transact(t.Context(), ovsdb.Operation{Op: ovsdb.OperationDelete, Table: "Address_Set", Where: all})
	require.NoError(t, err)
	require.ErrorIs(t, r.sync(t.Context()), leak.ErrLedgerLost)
	r.postpone("green")
	require.Equal(t, "False LedgerLost", r.condition("green", conditionReady))
	r.requireWithdrawn(green)
	r.requireReachable(blue)
}
