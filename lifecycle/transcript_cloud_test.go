package lifecycle_test

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// build runs the commands that do what a cloud's own controller does.
func (s *script) build(verb string, args []string) bool {
	switch verb {
	case "bgp-router":
		s.cloud.BGPRouter(args[0], args[1:]...)
	case "router":
		s.cloud.Router(args[0], args[1:]...)
		addDefaultRoutes(s.cloud, args[0], args[1:]...)
		s.noteGateways(args[0], args[1:])
	case "gateway":
		s.cloud.SetGateway(args[0], args[1:]...)
		s.noteGateways(args[0], args[1:])
	case "switch":
		s.cloud.Switch(args[0])
	case "attach":
		s.cloud.Attach(args[0], args[1], args[2:]...)
	case "detach":
		s.cloud.Detach(args[0], args[1])
	case "port":
		s.cloud.Port(args[0], args[1], args[2:]...)
	case "snat":
		s.cloud.SNAT(args[0], args[1], args[2])
	case "floating-ip":
		s.cloud.FloatingIP(args[0], args[1], args[2])
	case "route":
		s.cloud.Route(args[0], args[1], args[2])
	case "delete-port":
		s.cloud.DeletePort(args[0], args[1])
	case "delete-switch":
		s.cloud.DeleteSwitch(args[0])
	case "delete-router":
		s.cloud.DeleteRouter(args[0])
	case "uplink":
		s.cloud.Uplink(args[0], args[1:]...)
	case "bind":
		s.cloud.Bind(args[0], args[1:]...)
	case "wipe-routes":
		s.cloud.WipeRoutes(args[0])
	default:
		return false
	}
	return true
}

func (s *script) noteGateways(router string, networks []string) {
	s.gateways[router] = mapEach(networks, func(n string) netip.Addr { return netip.MustParsePrefix(n).Addr() })
}

// tamper runs the commands that edit rows as an operator can.
func (s *script) tamper(verb string, args []string) bool {
	switch verb {
	case "set":
		for _, assignment := range args[2:] {
			s.assign(args[0], s.db.row(args[0], args[1]).UUID(), assignment)
		}
	case "create":
		s.db.transact(wire.Insert(args[0], wire.NewUUID(), ovsdb.Row{"name": args[1]}))
	case "destroy":
		s.db.destroy(args[0], s.db.row(args[0], args[1]).UUID())
	case "router-port":
		uuid := wire.NewUUID()
		s.db.transact(
			wire.Insert(wire.RouterPort, uuid, ovsdb.Row{"name": args[1], "mac": "02:00:00:00:00:99", "networks": wire.Set(args[2:]...)}),
			wire.Mutate(wire.Router, wire.Is(s.db.row(wire.Router, args[0]).UUID()), wire.Add("ports", wire.Refs(uuid))))
	case "delete-router-port":
		uuid := s.db.row(wire.RouterPort, args[1]).UUID()
		s.db.transact(wire.Mutate(wire.Router, wire.Is(s.db.row(wire.Router, args[0]).UUID()), wire.Remove("ports", wire.Refs(uuid))))
	default:
		return false
	}
	return true
}

// assign applies "column=value" or "column:key=value" to a row.
func (s *script) assign(table, uuid, assignment string) {
	target, value, ok := strings.Cut(assignment, "=")
	require.True(s.t, ok, "not an assignment: %s", assignment)
	switch column, key, isKey := strings.Cut(target, ":"); {
	case isKey:
		s.db.setKey(table, uuid, column, key, value)
	case column == "enabled":
		s.db.update(table, uuid, ovsdb.Row{column: wire.Flag(value == "true")})
	case column == "networks", column == "addresses":
		s.db.update(table, uuid, ovsdb.Row{column: wire.Set(commaList(value)...)})
	default:
		s.db.update(table, uuid, ovsdb.Row{column: value})
	}
}

func commaList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

var anySince = regexp.MustCompile(`"since":"[^"]+"`)

// observe runs the commands that look at the cloud without asking a manager.
func (s *script) observe(verb string, args []string) bool {
	switch verb {
	case "advertised":
		s.printLines(mapEach(s.advertised(s.identity.router), netip.Prefix.String), "nothing advertised")
	case "rows":
		s.printLines(s.describeRows(), "no rows")
	case "ledger":
		keys := s.db.row(wire.AddressSet, ledger.Name(s.identity.router)).Map("external_ids")
		delete(keys, ledger.KeyRevision)
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if !strings.HasPrefix(key, ledger.HistoryPrefix) {
				s.printf("%s=%s", key, anySince.ReplaceAllString(keys[key], `"since":"<time>"`))
			}
		}
	case "trace":
		s.printf("%v", s.fake().Trace(s.identity.router, netip.MustParseAddr(args[0])))
	case "trace-from":
		s.printf("%v", s.fake().TraceFrom(args[0], s.identity.router, netip.MustParseAddr(args[1])))
	case "ovn-version":
		s.fake().SetVersion(strings.Join(args, ""))
	default:
		return false
	}
	return true
}

func (s *script) fake() *ovnfake.DB {
	db, ok := s.db.nb.(*ovnfake.DB)
	require.True(s.t, ok, "this command belongs in a transcript under fake/")
	return db
}

// describeRows lists the BGP router's ports and routes, and the switch ports
// that ovnleak created for it. A star marks a row that ovnleak created.
func (s *script) describeRows() []string {
	var lines []string
	add := func(r wire.Row, words ...string) {
		for _, key := range slices.Sorted(maps.Keys(r.Map("options"))) {
			words = append(words, key+"="+r.Key("options", key))
		}
		if isMarked(r) {
			words = append(words, "*")
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	for _, router := range s.db.rows(wire.Router, wire.Equal("name", s.identity.router)) {
		for _, r := range s.db.members(router, "ports", wire.RouterPort) {
			state := ""
			if !r.Bool("enabled", true) {
				state = "disabled"
			}
			add(r, "lrp", r.String("name"), fmt.Sprint(slices.Sorted(slices.Values(r.Strings("networks")))), state)
		}
		for _, r := range s.db.members(router, "static_routes", wire.StaticRoute) {
			add(r, "route", r.String("ip_prefix"), "via", r.String("nexthop"), r.String("output_port"))
		}
	}
	for _, sw := range s.db.rows(wire.Switch) {
		for _, r := range s.db.members(sw, "ports", wire.SwitchPort) {
			if r.Key("external_ids", ledger.MarkRouter) == s.identity.router {
				add(r, "lsp", r.String("name"), "on", sw.String("name"), "type="+r.String("type"), fmt.Sprint(r.Strings("addresses")))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
