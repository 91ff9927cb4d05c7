package inventory_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// describe returns what "subnet show" says of a subnet, and what "subnet set" would do.
func describe(ctx context.Context, m *lifecycle.Manager, ref string) (string, error) {
	inv, err := inventory.Read(ctx, engine.Of(m).Held(nil), m.DryRun())
	if err != nil {
		return "", err
	}
	ids, err := inv.Find(ctx, ref)
	if err != nil {
		return "", err
	}
	statuses, err := inv.Status(ctx, ids...)
	if err != nil {
		return "", err
	}
	on, refusal := inv.Enable(ctx, ids...)
	off, err := m.DryRun().Disable(ctx, ids...)
	s := statuses[0]
	reason, problem, _ := s.Why()
	return fmt.Sprintln(s.Subnet.ID, s.Subnet.CIDR, s.Project, s.Network.ID, s.Network.Name, s.Router, s.Leak, reason, problem,
		on.Plan, on.Warnings, refusal, off.Plan, off.Warnings), err
}

// Every subnet of a real cloud is asked about before and after an attempt to leak it,
// so that later ones meet overlaps and shared ports.
func TestTheRowsNearASubnetGiveTheSameAnswersAsAll(t *testing.T) {
	for mode, delivery := range map[leak.Advertise]leak.Delivery{leak.Hosts: leak.DeliveryProvider, leak.Prefixes: leak.DeliveryHandoff} {
		t.Run(mode.String(), func(t *testing.T) {
			ctx, db := t.Context(), ovnfake.NewEmpty()
			lab.Transact(t, db, lab.NeutronCloud(t)...)
			m, err := lifecycle.New(db, lifecycle.Config{})
			require.NoError(t, err)
			defer engine.Of(m).Follow(live.VMAddresses)()
			_, err = m.Configure(ctx, func(s *leak.Settings) { s.Advertise, s.Delivery, s.SkipVersionCheck = mode, delivery, true })
			require.NoError(t, err)
			all, err := inventory.Read(ctx, db, m)
			require.NoError(t, err)

			asked, widened := 0, 0
			compare := func(ref string) {
				want, wantErr := describe(ctx, m, ref)
				var got string
				err := inventory.Near(ctx, db, m, []string{ref}, func() (err error) {
					if engine.Of(m).Live() {
						widened++
					}
					got, err = describe(ctx, m, ref)
					return err
				})
				assert.Equal(t, want, got, ref)
				assert.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err), ref)
				asked++
			}
			for i, id := range all.IDs() {
				compare(all.Cloud.Subnets[id].CIDR.String())
				_, _ = all.Enable(ctx, id) // many are refused
				compare(id[:[]int{len(id), 8, 1}[i%3]])
			}
			leaks, err := m.Leaks(ctx)
			require.NoError(t, err)
			assert.Greater(t, len(leaks), 3)
			assert.Less(t, widened, asked/4, "most answers must come from the nearby rows")
		})
	}
}
