package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Load makes a state of the results of [Query]. It fails only when the query
// did: whatever is wrong with the rows is part of the state.
func Load(router string, results []ovsdb.OperationResult) (*State, error) {
	if err := wire.Check(queryLen, results); err != nil {
		return nil, fmt.Errorf("reading the Northbound database: %w", err)
	}
	ld := loader{
		State:   &State{name: router, domain: &leak.Domain{}, providers: map[string]int{}, taken: map[string]bool{}},
		results: results, parents: map[string]string{}, pins: map[string]bool{}, strings: map[string]string{},
	}
	ld.loadRouter()
	ld.loadSwitches()
	ld.loadLinks()
	ld.loadRoutes()
	ld.loadLedger()
	ld.domain.BGPRouter = ld.router.rules(ld.name, ld.domain.Settings, ld.ledger.added)
	return ld.State, nil
}

type loader struct {
	*State
	results []ovsdb.OperationResult
	parents map[string]string // of the router's rows and of our switch ports, by UUID
	pins    map[string]bool   // each switch's UUID
	strings map[string]string
}

// intern makes equal strings share memory, which is a tenth of a state's.
func (ld *loader) intern(s string) string {
	if first, ok := ld.strings[s]; ok {
		return first
	}
	ld.strings[s] = s
	return s
}

func (ld *loader) rows(query int) []wire.Row { return wire.Rows(ld.results[query]) }

func (ld *loader) row(r wire.Row, sound bool) row { return row{r.UUID(), ld.parents[r.UUID()], sound} }

func (ld *loader) loadRouter() {
	for _, r := range ld.rows(qGlobal) {
		ld.router.global, ld.router.version, ld.router.globalOptions = r.UUID(), r.Key("options", optVersion), r.Map("options")
	}
	switch rows := ld.rows(qRouter); len(rows) {
	case 0:
		ld.router.fault = &leak.Error{
			Cause: leak.ErrNoBGPRouter, Problem: fmt.Sprintf("there is no logical router %q", ld.name),
			Remedy: "name the one that exists, or create it with init",
		}
	case 1:
		r := rows[0]
		ld.router.uuid = r.UUID()
		ld.router.dynamic, ld.router.redistribute = r.Key("options", optDynamicRouting), r.Key("options", optRedistribute)
		for _, child := range slices.Concat(r.Strings("ports"), r.Strings("static_routes")) {
			ld.parents[child] = ld.router.uuid
		}
	default:
		ld.router.fault = &leak.Error{
			Cause: leak.ErrAmbiguous, Problem: fmt.Sprintf("%d logical routers are named %q", len(rows), ld.name),
			Remedy: "rename or delete all but the BGP router",
		}
	}
	for _, r := range ld.rows(qOtherRouterPorts) {
		name := r.String("name")
		if strings.HasPrefix(name, routerPortPrefix) {
			ld.taken[name] = true
		}
		if ld.parents[r.UUID()] != "" {
			options := r.Map("options")
			list, has := options[optRedistribute]
			delete(options, optRedistribute)
			ld.router.ports = append(ld.router.ports, port{r.UUID(), name, r.Strings("networks"), redistribute{list, has}, options})
		}
	}
	slices.SortFunc(ld.router.ports, func(a, b port) int { return strings.Compare(a.name, b.name) })
}

func (ld *loader) loadSwitches() {
	ours := map[string]bool{}
	for _, r := range ld.rows(qOurSwitchPorts) {
		ours[r.UUID()] = true
	}
	rows := ld.rows(qSwitches)
	ld.addSwitches(rows)
	for _, r := range rows {
		ld.pins[ld.intern(r.UUID())] = true
		ld.intern(r.String("name"))
		for _, child := range r.Strings("ports") {
			if ours[child] {
				ld.parents[child] = r.UUID()
			}
		}
	}
	for _, r := range ld.rows(qOtherSwitchPorts) {
		if name := r.String("name"); strings.HasPrefix(name, switchPortPrefix) {
			ld.taken[name] = true
		}
	}
}

// renamed starts the key of a link port whose name is no longer a link's. No
// switch name has this byte, so no leak needs that link.
const renamed = "\x00"

func (ld *loader) loadLinks() {
	for _, r := range ld.rows(qOurRouterPorts) {
		name := r.String("name")
		sw, ok := strings.CutPrefix(name, routerPortName(ld.name, ""))
		if !ok {
			sw = renamed + name
		}
		ld.links.Set(ld.intern(sw), &link{routerPort: ld.row(r, r.String("mac") == macOf(name) && len(r.Strings("networks")) == 0 &&
			!r.Bool("enabled", true) && r.Key("options", optRedistribute) == hostsOnly)})
	}
	for _, r := range ld.rows(qOurSwitchPorts) {
		name := r.String("name")
		sw := strings.TrimSuffix(strings.TrimPrefix(name, switchPortPrefix), "-to-"+ld.name)
		if name != switchPortName(ld.name, sw) {
			sw = renamed + name
		}
		l := ld.link(sw)
		l.switchPort = ld.row(r, r.String("type") == "router" && slices.Equal(r.Strings("addresses"), []string{"router"}) &&
			r.Key("options", optRouterPort) == routerPortName(ld.name, sw))
		ld.links.Set(ld.intern(sw), &l)
	}
}

func (ld *loader) loadRoutes() {
	for _, r := range ld.rows(qRoutes) {
		text := r.String("ip_prefix")
		prefix, _ := wire.ParsePrefix(text)
		p := path{prefix, r.String("nexthop"), ld.intern(r.String("output_port"))}
		mainTable := r.String("route_table") == ""
		if r.Key("external_ids", ledger.MarkRouter) == ld.name {
			id := ld.intern(r.Key("external_ids", ledger.MarkSubnet))
			sound := mainTable && r.String("policy") == "" && text == prefix.String()
			others, _ := ld.routes.Get(id)
			ld.routes.Set(id, append(others, route{ld.row(r, sound), p, r.Key("external_ids", ledger.MarkRecord)}))
			continue
		}
		if mainTable && text != default4 && text != default6 && r.Key("external_ids", ledger.MarkKind) != ledger.KindRoute {
			ld.router.watched = append(ld.router.watched, r.UUID())
		}
		if ld.parents[r.UUID()] != "" && mainTable && prefix.IsValid() && r.String("policy") != "src-ip" {
			p.prefix = prefix.Masked()
			ld.router.routes = append(ld.router.routes, foreignRoute{r.UUID(), text, p})
		}
	}
	slices.SortFunc(ld.router.routes, func(a, b foreignRoute) int {
		return strings.Compare(a.text+a.uuid, b.text+b.uuid)
	})
}

func (ld *loader) loadLedger() {
	var keys map[string]string
	for _, r := range ld.rows(qLedger) {
		ld.ledger.uuid, keys = r.UUID(), r.Map("external_ids")
	}
	if ld.ledger.uuid == "" {
		ld.loadCopies()
	} else if ld.loadHeader(keys); ld.ledger.foreign == nil {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if id, ok := strings.CutPrefix(key, ledger.LeakPrefix); ok {
				ld.loadRecord(ld.intern(id), keys[key], true)
			} else if id, ok := strings.CutPrefix(key, ledger.QueuePrefix); ok {
				ld.ledger.waiting = append(ld.ledger.waiting, id)
			}
		}
	}
	if ld.ledger.lost && ld.routes.Len() > 0 && ld.links.Len() == 0 {
		ld.domain.Settings.Advertise = leak.Prefixes // what the rows show, for Configure to start from
	}
	ld.routes.Scan(func(id string, _ []route) bool {
		if ld.record(id) == nil {
			ld.leftovers.Insert(id)
		}
		return true
	})
}

func (ld *loader) loadHeader(keys map[string]string) {
	l, name := &ld.ledger, ledger.Name(ld.name)
	l.revision, l.addedRaw = keys[ledger.KeyRevision], keys[ledger.KeyAdded]
	if l.revision == "" {
		l.unsealed = keys
	}
	switch version := keys[ledger.KeyVersion]; {
	case version == "" && l.revision == "":
		l.foreign = &leak.Error{
			Cause: leak.ErrNameTaken, Problem: fmt.Sprintf("address set %s has the ledger's name and not its keys", name),
			Remedy: "rename or delete that address set",
		}
		return
	case version != ledger.Version:
		l.foreign = &leak.Error{
			Cause: leak.ErrLedgerVersion, Problem: fmt.Sprintf("ledger %s has format version %.20q, and this release knows %s", name, version, ledger.Version),
			Remedy: "use the release that wrote it, or a later one",
		}
		return
	}
	var has bool
	var err error
	if l.settings, has = keys[ledger.KeySettings]; !has {
		l.lost = true
	} else if ld.domain.Settings, err = ledger.DecodeSettings(l.settings); err != nil {
		l.broken = ld.damage("", ledger.KeySettings, err, "correct it, or remove it and configure the settings again")
	}
	if l.addedRaw != "" {
		if l.added, err = ledger.DecodeAdded(l.addedRaw); err != nil {
			l.broken = ld.damage("", ledger.KeyAdded, err, "correct it, or remove it and check the provider ports by hand")
		}
	}
}

// loadCopies stands in for a lost ledger.
func (ld *loader) loadCopies() {
	ld.routes.Scan(func(id string, routes []route) bool {
		ld.ledger.lost = true
		ld.loadRecord(id, routes[0].record, false)
		return true
	})
}

func (ld *loader) loadRecord(id, text string, stored bool) {
	r := &record{text: text, stored: stored}
	routes, _ := ld.routes.Get(id)
	for i := range routes {
		if routes[i].record == text {
			routes[i].record = text // one copy in memory
		}
	}
	var err error
	if r.leak, r.pin, err = ledger.DecodeLeak(id, text); err == nil {
		for _, s := range [...]*string{&r.pin, &r.leak.Switch, &r.leak.Provider, &r.leak.Owner} {
			*s = ld.intern(*s)
		}
		if ld.pins[r.pin] {
			err = ld.domain.Put(r.leak)
		} else {
			r.dead = true
			ld.leftovers.Insert(id)
		}
	}
	if err != nil {
		r.damage = ld.damage(id, ledger.LeakPrefix+id, err, "correct that key, or remove it and repair")
		if !stored {
			r.damage = &leak.Error{
				SubnetID: id, Cause: leak.ErrLedgerDamaged, Remedy: "stop leaking that subnet, which deletes the route",
				Problem: fmt.Sprintf("the ledger is gone, and the copy on its route cannot be read (%.300q)", err),
			}
		}
		ld.damaged = append(ld.damaged, id)
		if r.pin == "" && len(routes) > 0 {
			r.leak, r.pin, _ = ledger.DecodeLeak(id, routes[0].record) // so that its link is kept
		}
	}
	ld.setRecord(id, r)
}

func (ld *loader) damage(subnetID, key string, err error, remedy string) error {
	return &leak.Error{
		SubnetID: subnetID, Cause: leak.ErrLedgerDamaged, Remedy: remedy,
		Problem: fmt.Sprintf("key %.300q in the external_ids of address set %s cannot be read (%.300q)", key, ledger.Name(ld.name), err),
	}
}
