package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// maxNear is the most subnets, and networks, that are looked for one by one.
const maxNear = 8

// Near does work that is about only the subnets that a user named, or about none. It has
// m read just the rows around those. If they prove too few, it does the work again with
// every row, so work must not print or write before its last call on m.
func Near(ctx context.Context, db lifecycle.Transactor, m *lifecycle.Manager, refs []string, work func() error) error {
	networkIDs, err := locate(ctx, db, refs)
	if err == nil {
		e := engine.Of(m)
		e.Focus(networkIDs)
		err = work()
		e.Unfocus()
	}
	if errors.Is(err, engine.ErrOutOfFocus) || errors.Is(err, neutron.ErrNotFound) {
		return work()
	}
	return err
}

// locate returns the networks of every subnet that one of the refs could name, as
// [neutron.Cloud.Find] reads them.
func locate(ctx context.Context, db lifecycle.Transactor, refs []string) ([]string, error) {
	if len(refs) > maxNear {
		return nil, engine.ErrOutOfFocus
	}
	s := search{db: db, networks: map[string]bool{}, answers: map[string][]*nb.Row{}}
	for _, ref := range refs {
		key := strings.ToLower(strings.TrimSpace(ref))
		if cidr, err := netip.ParsePrefix(key); err == nil {
			s.byCIDR(ctx, cidr)
		} else if !s.byID(ctx, ref) {
			s.byStartOfID(ctx, key)
		}
	}
	if s.err == nil && (s.networks[""] || len(s.networks) > maxNear) { // older releases do not note every row's network
		s.err = engine.ErrOutOfFocus
	}
	return slices.Sorted(maps.Keys(s.networks)), s.err
}

// search finds networks by the two kinds of row that show a subnet: its DHCP options,
// and the router ports on it.
type search struct {
	db       lifecycle.Transactor
	networks map[string]bool
	answers  map[string][]*nb.Row // by select
	err      error
}

var notes = []string{"external_ids"}

func (s *search) rows(ctx context.Context, table string, columns []string, where ...ovsdb.Condition) []*nb.Row {
	key := fmt.Sprint(table, columns, where)
	if rows, asked := s.answers[key]; asked || s.err != nil {
		return rows
	}
	query := []ovsdb.Operation{wire.Select(table, columns, where...)}
	results, err := s.db.Transact(ctx, query...)
	if err != nil {
		s.err = fmt.Errorf("reading Neutron's rows: %w", err)
		return nil
	}
	var snapshot *nb.Snapshot
	if snapshot, s.err = nb.Load("", query, results); s.err == nil {
		s.answers[key] = snapshot.Table(table)
	}
	return s.answers[key]
}

// add notes the networks of those rows that show a subnet whose ID has a start.
// It reports whether there were any.
func (s *search) add(rows []*nb.Row, start string) (found bool) {
	for _, row := range rows {
		ids, network := row.ExternalID("subnet_id"), row.ExternalID("neutron:network_id")
		if row.Table() == wire.RouterPort {
			ids, network = row.ExternalID("neutron:subnet_ids"), strings.TrimPrefix(row.ExternalID("neutron:network_name"), nb.NeutronPrefix)
		}
		if slices.ContainsFunc(strings.Fields(ids), func(id string) bool { return strings.HasPrefix(id, start) }) {
			s.networks[network], found = true, true
		}
	}
	return found
}

func (s *search) byID(ctx context.Context, id string) bool {
	return s.add(s.rows(ctx, wire.DHCP, notes, wire.Includes("external_ids", wire.Pair("subnet_id", id))), id) ||
		s.add(s.rows(ctx, wire.RouterPort, notes, wire.Includes("external_ids", wire.Pair("neutron:subnet_ids", id))), id)
}

// byStartOfID has to list, since the server cannot compare parts of a text. A subnet
// that only gateway ports show is external, and is left to the search of every row.
func (s *search) byStartOfID(ctx context.Context, start string) {
	s.add(s.rows(ctx, wire.DHCP, notes), start)
	s.add(s.rows(ctx, wire.RouterPort, notes, wire.Excludes("external_ids", wire.Pair("neutron:is_ext_gw", "True"))), start)
}

func (s *search) byCIDR(ctx context.Context, cidr netip.Prefix) {
	s.add(s.rows(ctx, wire.DHCP, notes, wire.Equal("cidr", cidr.String())), "")
	ports := slices.DeleteFunc(nb.As[nb.RouterPort](s.rows(ctx, wire.RouterPort, []string{"networks"})), func(port nb.RouterPort) bool {
		return !slices.ContainsFunc(port.Networks(), func(network netip.Prefix) bool { return network.Masked() == cidr })
	})
	if len(ports) > maxNear*maxNear {
		s.err = engine.ErrOutOfFocus
	}
	for _, port := range ports {
		if !s.add(s.rows(ctx, wire.RouterPort, notes, wire.Is(port.UUID())), "") {
			s.networks[""] = true // it may be on a plain subnet, which only every row can show
		}
	}
}
