package lifecycle_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestNewChecksItsArgumentsWithoutIO(t *testing.T) {
	db := ovnfake.New()
	before := db.Stats()
	_, err := lifecycle.New(nil, lifecycle.Config{})
	require.Error(t, err)
	for _, cfg := range []lifecycle.Config{{Router: "a\nb"}, {Router: strings.Repeat("r", 256)}, {Owner: "\xff"}} {
		_, err := lifecycle.New(db, cfg)
		require.ErrorIs(t, err, leak.ErrBadInput, "%+v", cfg)
	}
	_, err = lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	require.Equal(t, before, db.Stats())
}

func TestBadSubnetsAreRefused(t *testing.T) {
	withCIDR := func(cidr string) func(*leak.Subnet) {
		return func(s *leak.Subnet) { s.CIDR = netip.MustParsePrefix(cidr) }
	}
	for name, tc := range map[string]struct {
		spoil func(*leak.Subnet)
		cause error
	}{
		"zero":                {func(s *leak.Subnet) { *s = leak.Subnet{} }, leak.ErrBadInput},
		"long ID":             {func(s *leak.Subnet) { s.ID = strings.Repeat("s", 256) }, leak.ErrBadInput},
		"NUL in the ID":       {func(s *leak.Subnet) { s.ID = "s\x00" }, leak.ErrBadInput},
		"no network":          {func(s *leak.Subnet) { s.Network.ID = "" }, leak.ErrBadInput},
		"no switch name":      {func(s *leak.Subnet) { s.Network.Switch = "" }, leak.ErrBadInput},
		"NUL in the switch":   {func(s *leak.Subnet) { s.Network.Switch = "N\x00" }, leak.ErrBadInput},
		"router ID not UTF-8": {func(s *leak.Subnet) { s.Router.ID = "\xff" }, leak.ErrBadInput},
		"zero gateway":        {func(s *leak.Subnet) { s.Router.Gateways = []netip.Addr{{}} }, leak.ErrBadInput},
		"zero sibling":        {func(s *leak.Subnet) { s.Network.CIDRs = []netip.Prefix{{}} }, leak.ErrBadInput},
		"no CIDR":             {func(s *leak.Subnet) { s.CIDR = netip.Prefix{} }, leak.ErrBadPrefix},
		"host bits":           {withCIDR("10.0.2.1/24"), leak.ErrBadPrefix},
		"default route":       {withCIDR("0.0.0.0/0"), leak.ErrBadPrefix},
		"link-local":          {withCIDR("fe80::/64"), leak.ErrBadPrefix},
		"IPv4-in-IPv6":        {withCIDR("::ffff:10.0.2.0/120"), leak.ErrBadPrefix},
		"no type":             {func(s *leak.Subnet) { s.Network.Type = "" }, leak.ErrNotGeneve},
		"unknown switch":      {func(s *leak.Subnet) { s.Network.Switch = "nowhere" }, leak.ErrNoSwitch},
	} {
		t.Run(name, func(t *testing.T) {
			r, s := newRig(t), rigS2
			tc.spoil(&s)
			m := r.manager(rigS)
			r.writesNothing(func() {
				require.ErrorIs(t, m.Check(t.Context(), s), tc.cause)
				for _, call := range []managerCall{enabling(s), reconciling(s.ID, wantingOne(s, true)), applying(leak.Settings{}, s)} {
					_, err := call(t.Context(), m)
					_, cause := classify(t, err)
					require.Equal(t, tc.cause, cause, "%v", err)
				}
				require.ErrorIs(t, r.ok(m.Sync(t.Context(), wanting(rigS, s))).Refused[s.ID], tc.cause)
			})
		})
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for name, call := range map[string]managerCall{
		"Enable a subnet twice":      enabling(rigS2, rigS2),
		"Sync a subnet twice":        syncing(wanting(rigS2, rigS2)),
		"Apply a subnet twice":       applying(leak.Settings{}, rigS2, rigS2),
		"Disable an empty ID":        disabling("S", ""),
		"Disable a long ID":          disabling(strings.Repeat("s", 256)),
		"Sync without want":          syncing(nil),
		"Reconcile without want":     reconciling("S", nil),
		"Reconcile an empty ID":      reconciling("", wantingOne(rigS, false)),
		"Reconcile another subnet":   reconciling("S", wantingOne(rigS2, true)),
		"Configure without edit":     configuring(nil),
		"Configure an unknown mode":  configuring(func(s *leak.Settings) { s.Advertise = 7 }),
		"Configure a zero range":     configuring(func(s *leak.Settings) { s.Reserved = []netip.Prefix{{}} }),
		"Apply an unnamed provider":  applying(leak.Settings{Providers: map[string][]netip.Prefix{"": nil}}),
		"nil event":                  handling(nil),
		"nil pointer to an event":    handling((*lifecycle.RouterDeleted)(nil)),
		"empty InterfaceRemoved":     handling(lifecycle.InterfaceRemoved{SubnetIDs: []string{"S"}}),
		"empty SubnetDeleted":        handling(lifecycle.SubnetDeleted{}),
		"empty NetworkDeleted":       handling(lifecycle.NetworkDeleted{}),
		"empty RouterDeleted":        handling(lifecycle.RouterDeleted{}),
		"empty GatewayRemoved":       handling(lifecycle.GatewayRemoved{}),
		"empty GatewaySet":           handling(lifecycle.GatewaySet{}),
		"GatewaySet to zero address": handling(lifecycle.GatewaySet{RouterID: "R", Gateways: []netip.Addr{{}}}),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			m := r.manager(rigS)
			r.writesNothing(func() {
				_, err := call(t.Context(), m)
				_, cause := classify(t, err)
				require.Equal(t, leak.ErrBadInput, cause, "%v", err)
			})
		})
	}
}

func TestOddNamesAreStoredAsPlainText(t *testing.T) {
	for _, name := range []string{`"a" || 'b'`, `back\slash {"x": 1}`, "ovnleak:leak:S", "網 絡", strings.Repeat("x", leak.MaxNameLen)} {
		r := newRig(t)
		r.cloud.Switch(name)
		s := geneveSubnet(name, "10.0.1.0/24", name, name, "203.0.113.10")
		added := r.ok(r.managerOn(r.db, lifecycle.Config{Owner: name}).Enable(t.Context(), s)).Added

		stored, err := r.manager().Leaks(t.Context())
		require.NoError(t, err)
		require.Equal(t, added, stored)
		require.Equal(t, s, stored[0].Subnet())
		require.Equal(t, name, stored[0].Owner)

		r.ok(r.manager().Disable(t.Context(), name))
		require.Empty(t, r.leaked())
	}
}

func TestADamagedLedgerBlocksAdmissionAndIsKept(t *testing.T) {
	for _, key := range []string{ledger.LeakPrefix + "S", ledger.LeakPrefix, ledger.KeySettings, ledger.KeyAdded} {
		for _, text := range []string{"null", "[]", "{", `{"cidr":"10.0.1.1/24","reserved":["x"]}`} {
			t.Run(key+"="+text, func(t *testing.T) {
				r := newRig(t)
				r.manager(rigS)
				r.setLedgerKey(key, text)
				m := r.manager()
				r.writesNothing(func() {
					_, err := m.Enable(t.Context(), rigS2)
					require.ErrorIs(t, err, leak.ErrLedgerDamaged)
				})
				r.ok(m.Disable(t.Context(), "S2"))
				require.Equal(t, text, r.ledgerKeys()[key])
			})
		}
	}
}

func TestUnknownLedgerFieldsSurvive(t *testing.T) {
	r := newRig(t)
	r.ok(r.manager().Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{rigS}))
	keys := []string{ledger.LeakPrefix + "S", ledger.KeySettings}
	for _, key := range keys {
		r.setLedgerKey(key, strings.Replace(r.ledgerKeys()[key], "{", `{"later":{"a":[1]},`, 1))
	}
	r.setLedgerKey("ovnleak:later", "kept")
	r.setLedgerKey("note", "an operator's")
	before := r.ledgerKeys()

	moved := geneveSubnet("S", "10.0.1.0/24", "N", "R", "203.0.113.11")
	r.ok(r.manager().Apply(t.Context(), leak.Settings{DiscardWithoutGateway: true}, []leak.Subnet{moved}))

	after := r.ledgerKeys()
	for _, key := range keys {
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(after[key]), &fields))
		require.NotEqual(t, before[key], after[key], "%s was not rewritten", key)
		require.JSONEq(t, `{"a":[1]}`, string(fields["later"]), key)
	}
	require.Equal(t, "kept", after["ovnleak:later"])
	require.Equal(t, "an operator's", after["note"])
}

func TestAnOverlapNamesTheOtherParty(t *testing.T) {
	r := newRig(t)
	wide := subnetViaR("wide", "10.0.0.0/16", "N")
	for _, m := range []*lifecycle.Manager{r.manager(rigS2, rigS), r.manager()} {
		var overlap *leak.OverlapError
		require.ErrorAs(t, m.Check(t.Context(), wide), &overlap)
		require.Equal(t, leak.OverlapError{CIDR: wide.CIDR, Other: rigS.CIDR, Kind: leak.OverlapLeak, OtherID: "S"}, *overlap)
	}
}

func TestAnErrorFromWantLeavesTheLeaks(t *testing.T) {
	r := newRig(t)
	m, errHost := r.manager(rigS), errors.New("the host's store is down")
	r.writesNothing(func() {
		_, err := m.Sync(t.Context(), func(context.Context) ([]leak.Subnet, error) { return nil, errHost })
		require.ErrorIs(t, err, errHost)
		_, err = m.Reconcile(t.Context(), "S", func(context.Context) (leak.Subnet, bool, error) { return leak.Subnet{}, false, errHost })
		require.ErrorIs(t, err, errHost)
	})
}

// libovsdb sends a transaction even when its context is already cancelled.
func TestACancelledCallSendsNothing(t *testing.T) {
	r := newRig(t)
	m := r.managerOn(transactFunc(func(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		return r.db.Transact(context.WithoutCancel(ctx), ops...)
	}), lifecycle.Config{})
	r.ok(m.Enable(t.Context(), rigS))

	ctx, cancel := context.WithCancel(t.Context())
	r.writesNothing(func() {
		_, err := m.Sync(ctx, func(context.Context) ([]leak.Subnet, error) {
			cancel()
			return nil, nil
		})
		require.ErrorIs(t, err, context.Canceled)
		for name, call := range changingCalls {
			_, err := call(ctx, m)
			require.ErrorIs(t, err, context.Canceled, name)
			require.NotErrorIs(t, err, lifecycle.ErrOutcomeUnknown, name)
		}
	})
}

func TestReadersNeverWrite(t *testing.T) {
	r := newRig(t)
	m := r.manager()
	r.writesNothing(func() {
		require.NoError(t, m.Check(t.Context(), rigS))
		_, leaked, err := m.Lookup(t.Context(), "S")
		require.NoError(t, err)
		require.False(t, leaked)
		settings, err := m.Settings(t.Context())
		require.NoError(t, err)
		require.Zero(t, settings)
		findings, err := m.Audit(t.Context())
		require.NoError(t, err)
		require.Empty(t, findings)
		require.Empty(t, r.leaked())
	})
}

func TestADryRunPlansWhatTheCallDoes(t *testing.T) {
	for name, call := range changingCalls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.manager(rigS)
			m := r.manager()
			var dry lifecycle.Result
			r.writesNothing(func() { dry = r.ok(call(t.Context(), m.DryRun())) })
			wet := r.ok(call(t.Context(), m))
			require.False(t, wet.Plan.Empty())
			require.Equal(t, wet.Plan.String(), dry.Plan.String())
			dry.Plan = wet.Plan // their new rows have different UUIDs
			require.Equal(t, wet, dry)
		})
	}
}

func TestOnlyAManagersFirstIdleCallWrites(t *testing.T) {
	for name, call := range idleCalls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.manager(rigS)
			m, before := r.manager(), r.ledgerKeys()
			require.True(t, r.ok(call(t.Context(), m)).Plan.Empty())
			require.NotEqual(t, before[ledger.KeyRevision], r.ledgerKeys()[ledger.KeyRevision])
			r.writesNothing(func() {
				result := r.ok(call(t.Context(), m))
				require.Equal(t, "no changes", result.Plan.String())
				require.Empty(t, slices.Concat(result.Added, result.Changed, result.Removed))
			})
		})
	}
}

func TestAWarmManagerNeedsOneTransaction(t *testing.T) {
	r := newRig(t)
	m := r.manager(rigS)
	sibling := subnetViaR("T", "10.0.3.0/24", "N")
	for i, call := range []managerCall{enabling(sibling), enabling(rigS2), disabling("T"), disabling("S2"), enabling(rigS2)} {
		transactions, writes := r.cost(func() { r.ok(call(t.Context(), m)) })
		assert.Equal(t, 1, transactions, "transactions of call %d", i)
		assert.Equal(t, 1, writes, "writes of call %d", i)
	}
}

func TestNothingIsAnsweredFromAStaleCache(t *testing.T) {
	r := newRig(t)
	m, other, twin := r.manager(rigS), r.manager(), subnetViaR("twin", "10.0.1.0/24", "N2")

	r.ok(other.Disable(t.Context(), "S"))
	require.NoError(t, m.Check(t.Context(), twin))

	r.ok(other.Enable(t.Context(), twin))
	require.ErrorIs(t, m.Check(t.Context(), rigS), leak.ErrOverlap)

	r.ok(other.Disable(t.Context(), "twin"))
	require.Len(t, r.ok(m.Enable(t.Context(), rigS)).Added, 1)

	r.ok(other.Configure(t.Context(), func(s *leak.Settings) { s.WholeNetworksOnly = true }))
	settings, err := m.Settings(t.Context())
	require.NoError(t, err)
	require.True(t, settings.WholeNetworksOnly)
}

func TestALeakThatEndedIsNotMoved(t *testing.T) {
	r := newRig(t)
	r.manager(rigS, subnetViaR("T", "10.0.3.0/24", "N"))
	green := r.managerOn(r.db, lifecycle.Config{Owner: "green"})
	r.ok(green.Repair(t.Context()))
	r.cloud.DeleteSwitch("N")

	added := r.ok(green.Enable(t.Context(), subnetViaR("S", "10.0.1.0/24", "N2"))).Added
	require.Len(t, added, 1)
	require.Equal(t, "green", added[0].Owner)
}

func TestCallersShareNoMemoryWithTheManager(t *testing.T) {
	r := newRig(t)
	m, reserved := r.manager(), []netip.Prefix{rigS.CIDR}
	r.ok(m.Configure(t.Context(), func(s *leak.Settings) { s.Reserved = reserved }))
	reserved[0] = rigS2.CIDR
	settings, err := m.Settings(t.Context())
	require.NoError(t, err)
	settings.Reserved[0] = rigS2.CIDR
	r.ok(m.DryRun().Configure(t.Context(), func(s *leak.Settings) { s.Reserved[0] = rigS2.CIDR }))

	require.ErrorIs(t, m.Check(t.Context(), rigS), leak.ErrOverlap)
	require.NoError(t, m.Check(t.Context(), rigS2))
}

func TestCallsAreObservedAndLogged(t *testing.T) {
	r := newRig(t)
	var calls []lifecycle.Call
	var log bytes.Buffer
	m := r.managerOn(r.db, lifecycle.Config{
		Logger:  slog.New(slog.NewTextHandler(&log, nil)),
		Observe: func(c lifecycle.Call) { calls = append(calls, c) },
	})
	r.db.BeforeCommit(func() { r.manager(rigS2) })
	r.ok(m.Enable(t.Context(), rigS))
	var refusal error
	transactions, _ := r.cost(func() { refusal = m.Check(t.Context(), subnetViaR("twin", "10.0.1.0/24", "N2")) })

	require.Len(t, calls, 2)
	enable, check := calls[0], calls[1]
	assert.Equal(t, "Enable", enable.Method)
	assert.GreaterOrEqual(t, enable.Attempts, 2)
	assert.True(t, enable.Wrote)
	assert.Positive(t, enable.Duration)
	assert.NoError(t, enable.Err)
	assert.Equal(t, lifecycle.Call{Method: "Check", Duration: check.Duration, Attempts: check.Attempts, Transactions: transactions, Err: refusal}, check)
	assert.Contains(t, log.String(), "router=bgp-lr-main method=Enable")
}

// The manual promises both.
func TestReconcileFencesEachTimeForASubnetThatShouldNotBeLeaked(t *testing.T) {
	r := newRig(t)
	m := r.manager(rigS)
	_, writes := r.cost(func() {
		for range 3 {
			require.True(t, r.ok(m.Reconcile(t.Context(), "S2", wantingOne(rigS2, false))).Plan.Empty())
		}
	})
	require.Equal(t, 3, writes)
	r.writesNothing(func() { r.ok(m.Sync(t.Context(), wanting(rigS))) })
}

func TestApplyLeaksKeepsSettingsThatChangeMeanwhile(t *testing.T) {
	r := newRig(t)
	m := r.manager(rigS)
	r.db.BeforeCommit(func() {
		r.ok(r.manager().Configure(t.Context(), func(s *leak.Settings) { s.DiscardWithoutGateway = true }))
	})
	r.ok(m.ApplyLeaks(t.Context(), []leak.Subnet{rigS2}))
	settings, err := m.Settings(t.Context())
	require.NoError(t, err)
	require.True(t, settings.DiscardWithoutGateway)
	require.Equal(t, []string{"S2"}, r.leaked())
}
