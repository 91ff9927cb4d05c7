package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

var errReset = errors.New("connection reset")

func TestAConflictClearsWhenTheOtherResourceGoes(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.create("red", red)
		r.postpone("red")
		r.requireStatus("red", "False Overlap", "False Absent", "")
		r.requireReachable(blue)

		r.remove("blue")
		r.settle("blue")
		require.Nil(t, r.object("blue"))
		r.requireWithdrawn(blue)

		r.settle("red")
		r.requireStatus("red", "True OK", "True Present", red.CIDR)
		r.requireReachable(red)
	})
}

func TestALostReply(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("green", green)
		r.create("blue", blue)
		r.db.LoseReply(errReset)
		_, err := r.step("blue")
		require.ErrorIs(t, err, lifecycle.ErrOutcomeUnknown)
		r.requireStatus("blue", "Unknown OutcomeUnknown", "True Present", blue.CIDR)
		r.settle("blue")
		r.requireStatus("blue", "True OK", "True Present", blue.CIDR)
		r.requireReachable(blue)

		r.remove("blue")
		r.db.FailBeforeCommit(errReset)
		_, err = r.step("blue")
		require.ErrorIs(t, err, errReset)
		r.requireReachable(blue)

		r.db.LoseReply(errReset)
		_, err = r.step("blue")
		require.ErrorIs(t, err, errReset)
		r.requireWithdrawn(blue)
		require.NotNil(t, r.object("blue"), "the finalizer waits for an answer")
		r.settle("blue")
		require.Nil(t, r.object("blue"))
	})
}

func TestADeletedSwitch(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.cloud.DeleteSwitch("blue")
		r.postpone("blue")
		r.requireStatus("blue", "False NoSwitch", "False Absent", "")
		r.requireWithdrawn(blue)

		r.cloud.Switch("blue")
		r.cloud.Attach("r1", "blue", "10.0.1.1/24")
		r.cloud.Port("blue", "blue-vm", vmOf(blue).String())
		r.settle("blue")
		r.requireReachable(blue)

		r.cloud.DeleteSwitch("blue")
		r.remove("blue")
		r.settle("blue")
		require.Nil(t, r.object("blue"))
		r.requireWithdrawn(blue)
	})
}

func TestARefusedEditKeepsTheOldLeakAndSaysSo(t *testing.T) {
	for name, test := range map[string]struct {
		edit     func(*Spec)
		reason   string
		terminal bool
	}{
		"overlap":      {func(s *Spec) { s.CIDR = green.CIDR }, "Overlap", false},
		"no switch":    {func(s *Spec) { s.Switch = "mauve" }, "NoSwitch", false},
		"not a prefix": {func(s *Spec) { s.CIDR = "ten" }, "BadPrefix", true},
		"host bits":    {func(s *Spec) { s.CIDR = "10.0.1.1/24" }, "BadPrefix", true},
		"bad gateway":  {func(s *Spec) { s.Gateways = []string{"203.0.113.10/24"} }, "BadInput", true},
		"long name":    {func(s *Spec) { s.Switch = strings.Repeat("x", 256) }, "BadInput", true},
		"empty":        {func(s *Spec) { *s = Spec{} }, "BadPrefix", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, leak.Prefixes)
			r.leaked("blue", blue)
			r.leaked("green", green)
			r.edit("blue", test.edit)
			if test.terminal {
				_, err := r.step("blue")
				require.ErrorIs(t, err, reconcile.TerminalError(nil))
			} else {
				r.postpone("blue")
			}
			r.requireStatus("blue", "False "+test.reason, "True Present", blue.CIDR)
			r.requireReachable(blue)

			r.cloud.WipeRoutes(bgpRouter)
			require.NoError(t, r.sync(t.Context()))
			r.requireReachable(blue)
			r.requireReachable(green)
		})
	}
}

func TestALostGatewayIsNotReady(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("blue", blue)
	r.cloud.SetGateway("r1")
	r.edit("blue", func(s *Spec) { s.Gateways = nil })
	for range 2 {
		r.settle("blue")
		r.requireStatus("blue", "False GatewayLost", "True Present", blue.CIDR)
	}

	r.cloud.SetGateway("r1", "203.0.113.11/24")
	r.edit("blue", func(s *Spec) { s.Gateways = []string{"203.0.113.11"} })
	r.settle("blue")
	r.requireStatus("blue", "True OK", "True Present", blue.CIDR)
	r.requireReachable(blue)
}

func TestARetryReadsTheResourceAgain(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	require.NoError(t, r.sync(t.Context()))
	r.create("web", blue)
	r.db.BeforeCommit(func() {
		r.edit("web", func(s *Spec) { *s = green })
		r.cloud.DeleteSwitch("blue") // fails the write's guards
	})
	r.settle("web")
	r.requireStatus("web", "True OK", "True Present", green.CIDR)
	r.requireReachable(green)
}

func TestTheCacheDecidesNothing(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.client = interceptor.NewClient(r.api, interceptor.Funcs{
		Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
			return errReset
		},
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil },
	})
	r.leaked("blue", blue)
	require.NoError(t, r.sync(t.Context()))
	r.requireReachable(blue)
}

func TestNothingIsLeakedBeforeItsFinalizer(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.client = interceptor.NewClient(r.api, interceptor.Funcs{
		Update: func(context.Context, client.WithWatch, client.Object, ...client.UpdateOption) error { return errReset },
	})
	r.create("blue", blue)
	_, err := r.step("blue")
	require.ErrorIs(t, err, errReset)
	require.NoError(t, r.sync(t.Context()))
	r.requireWithdrawn(blue)
}

func TestTheWrongDatabaseDoesNotReleaseTheFinalizer(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("blue", blue)
	var err error
	r.leaks, err = lifecycle.New(ovnfake.New(), lifecycle.Config{Owner: owner})
	require.NoError(t, err)
	r.remove("blue")
	r.postpone("blue")
	require.Equal(t, "False NoBGPRouter", r.condition("blue", conditionReady))
}

func TestAnIdleControllerWritesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.create("red", red)
		r.postpone("red")
		writes, before := r.db.Stats().Writes, []*LeakedSubnet{r.object("blue"), r.object("red")}

		require.NoError(t, r.sync(t.Context()))
		r.settle("blue")
		r.postpone("red")
		require.Equal(t, writes, r.db.Stats().Writes)
		require.Equal(t, before, []*LeakedSubnet{r.object("blue"), r.object("red")}) // resourceVersion too
	})
}

func TestTheLongestNameFits(t *testing.T) {
	newRig(t, leak.Hosts).leaked(strings.Repeat("x", validation.DNS1123SubdomainMaxLength), blue)
}
