package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// History returns the changes of a subnet that a user named, which may have vanished since.
// A CIDR names every subnet that has been leaked with it.
func History(ctx context.Context, db lifecycle.Transactor, m *lifecycle.Manager, ref string) ([]leak.Change, error) {
	changes, err := m.History(ctx)
	if err != nil {
		return nil, err
	}
	cidr, notCIDR := netip.ParsePrefix(strings.TrimSpace(ref))
	ids := subnetsIn(changes, func(c leak.Change) bool { return c.SubnetID == ref || notCIDR == nil && c.CIDR == cidr })
	if len(ids) == 0 {
		inv, err := Read(ctx, db, m)
		if err != nil {
			return nil, err
		}
		if ids, err = inv.Find(ctx, ref); errors.Is(err, neutron.ErrNotFound) && !inv.focused {
			ids, err = findVanished(changes, ref, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(changes, func(c leak.Change) bool { return !slices.Contains(ids, c.SubnetID) }), nil
}

// findVanished is [Inventory.find] for a subnet that only the history knows: by the start of
// its ID, or for a plain one by its switch's name.
func findVanished(changes []leak.Change, ref string, notFound error) ([]string, error) {
	start := strings.ToLower(strings.TrimSpace(ref))
	ids := subnetsIn(changes, func(c leak.Change) bool {
		if sw, plain := strings.CutSuffix(c.SubnetID, discover.ID("", c.CIDR)); plain {
			return sw == ref
		}
		return start != "" && strings.HasPrefix(c.SubnetID, start)
	})
	switch {
	case len(ids) == 0:
		return nil, notFound
	case len(ids) > 1:
		return nil, fmt.Errorf("%w %q: %q; give the ID or the CIDR", neutron.ErrAmbiguous, ref, ids[:min(len(ids), 5)])
	}
	return ids, nil
}

// subnetsIn returns the IDs of the subnets that have a matching change.
func subnetsIn(changes []leak.Change, match func(leak.Change) bool) (ids []string) {
	for _, c := range changes {
		if c.SubnetID != "" && match(c) {
			ids = append(ids, c.SubnetID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
