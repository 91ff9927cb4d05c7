package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ovnleak/ovnleak/leak"
)

func TestAConflictClearsWhenTheRangeIsFreed(t *testing.T) {
	for name, free := range map[string]func(*rig){
		"deleted": func(r *rig) { r.remove("blue") },
		"moved":   func(r *rig) { r.edit("blue", func(s *Spec) { *s = green }) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(_ *testing.T, r *rig) {
				r.leaked("blue", blue)
				r.create("red", red)
				r.requireStatus("red", "False Overlap", "False Absent", "")
				r.requireWorking("blue", blue)
				free(r)
				r.requireWorking("red", red)
			})
		})
	}
}

func TestALostReply(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.db.LoseReply(errReset)
		r.leaked("blue", blue) // the stream shows the commit, which starts another pass

		r.db.LoseReply(errReset)
		r.remove("blue")
		r.requireWithdrawn(blue)
		require.Nil(t, r.object("blue"))
	})
}

func TestTheFinalizerWaitsForTheLeakToEnd(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.leaked("green", green)
		r.nb.readOnly.Store(true)
		r.remove("blue")
		r.requireStatus("blue", "Unknown OutcomeUnknown", "True Present", blue.CIDR)
		r.requireReachable(blue)
		r.requireWorking("green", green)

		r.nb.readOnly.Store(false)
		r.advance(time.Second)
		require.Nil(t, r.object("blue"))
		r.requireWithdrawn(blue)
	})
}

func TestAResourceThatAnotherFinalizerHoldsSaysThatItsLeakHasEnded(t *testing.T) {
	inMode(t, leak.Prefixes, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.setFinalizers("blue", finalizer, "example.com/other")
		r.remove("blue")
		r.requireStatus("blue", "False Deleting", "False Absent", "")
		r.requireWithdrawn(blue)
		require.Equal(t, []string{"example.com/other"}, r.object("blue").Finalizers)
	})
}

func TestAResourceWithoutItsSwitchCanBeDeleted(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.cloud.DeleteSwitch("blue")
		r.remove("blue")
		require.Nil(t, r.object("blue"))
		r.requireWithdrawn(blue)
	})
}

func TestARefusedEditKeepsTheOldLeakAndSaysSo(t *testing.T) {
	for name, test := range map[string]struct {
		edit   func(*Spec)
		reason string
	}{
		"overlap":      {func(s *Spec) { s.CIDR = green.CIDR }, "Overlap"},
		"no switch":    {func(s *Spec) { s.Switch = "mauve" }, "NoSwitch"},
		"not a prefix": {func(s *Spec) { s.CIDR = "ten" }, "BadPrefix"},
		"host bits":    {func(s *Spec) { s.CIDR = "10.0.1.1/24" }, "BadPrefix"},
		"bad gateway":  {func(s *Spec) { s.Gateways = []string{"203.0.113.10/24"} }, "BadInput"},
		"long name":    {func(s *Spec) { s.Switch = strings.Repeat("x", 256) }, "BadInput"},
		"empty":        {func(s *Spec) { *s = Spec{} }, "BadPrefix"},
	} {
		t.Run(name, func(t *testing.T) {
			inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
				r.leaked("blue", blue)
				r.leaked("green", green)
				r.edit("blue", test.edit)
				r.requireStatus("blue", "False "+test.reason, "True Present", blue.CIDR)
				r.requireReachable(blue)

				r.cloud.WipeRoutes(bgpRouter)
				r.requireReachable(blue)
				r.requireWorking("green", green)
			})
		})
	}
}

func TestALeakFollowsTheSpecsGateway(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.leaked("web", blue)
		r.edit("web", func(s *Spec) { s.Gateways = nil })
		r.cloud.SetGateway("r1")
		r.requireStatus("web", "False GatewayLost", "True Present", blue.CIDR)

		r.cloud.SetGateway("r1", "203.0.113.11/24")
		r.requireStatus("web", "False GatewayLost", "True Present", blue.CIDR)
		r.edit("web", func(s *Spec) { s.Gateways = []string{"203.0.113.11"} })
		r.requireWorking("web", blue)
	})
}

func TestNothingIsLeakedBeforeItsFinalizer(t *testing.T) {
	inMode(t, leak.Prefixes, func(_ *testing.T, r *rig) {
		r.stop()
		r.faults.Update = func(context.Context, client.WithWatch, client.Object, ...client.UpdateOption) error { return errReset }
		r.start()
		r.create("blue", blue)
		r.requireWithdrawn(blue)
	})
}

func TestAnIdleControllerWritesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *rig) {
		r.leaked("blue", blue)
		r.create("red", red)
		before := []*LeakedSubnet{r.object("blue"), r.object("red")}
		writes := r.db.Stats().Writes

		r.advance(3 * syncPeriod)
		require.Equal(t, writes, r.db.Stats().Writes)
		require.Equal(t, before, []*LeakedSubnet{r.object("blue"), r.object("red")}) // resourceVersion too
	})
}

func TestTheLongestNameFits(t *testing.T) {
	inMode(t, leak.Hosts, func(_ *testing.T, r *rig) {
		r.leaked(strings.Repeat("x", validation.DNS1123SubdomainMaxLength), blue)
	})
}
