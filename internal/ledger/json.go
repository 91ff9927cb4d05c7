package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/leak"
)

// Record is a leak, and what else the ledger keeps about it. Records are comparable.
type Record struct {
	Leak leak.Leak
	// SwitchUUID pins the leak to one row. A later switch with the same name may be
	// another tenant's.
	SwitchUUID string
	// Handoff is zero unless Leak.Handoff is set and the gateway exists.
	Handoff Handoff

	// RouterUUID is the row of a Neutron router, when it was last seen attached. Only
	// that row can remove an interface: another with its name may still be filling. In
	// external mode any host's leak has one, once the rows have shown its gateway.
	RouterUUID string
	// RestoredFrom is the count of the copy of the ledger that brought this record back,
	// until someone asks for the leak again. A later copy can then overrule it.
	RestoredFrom int64
	// SuspendedAt is when the leak's rows vanished. It is zero for an active leak.
	SuspendedAt time.Time

	Origin leak.Origin
}

// Handoff is where the route of a handoff leak leads.
type Handoff struct {
	Port    string     `json:"port,omitempty"`    // the handoff port's name
	NextHop netip.Addr `json:"next_hop,omitzero"` // the gateway's link-local address
}

type storedRecord struct {
	CIDR         netip.Prefix `json:"cidr"`
	NextHop      netip.Addr   `json:"next_hop"`
	Provider     string       `json:"provider"`
	Network      string       `json:"network"`
	Switch       string       `json:"switch"`
	SwitchUUID   string       `json:"switch_uuid"`
	Router       string       `json:"router"`
	Owner        string       `json:"owner"`
	GatewayLost  bool         `json:"gateway_lost"`
	Handoff      *Handoff     `json:"handoff,omitempty"`
	RouterUUID   string       `json:"router_uuid,omitempty"`
	RestoredFrom int64        `json:"restored_from,omitempty"`
	SuspendedAt  time.Time    `json:"suspended_at,omitzero"`
	Since        time.Time    `json:"since,omitzero"`
	By           string       `json:"by,omitempty"`
}

// EncodeRecord returns the stored form of r. It keeps the unknown fields of
// previous, the text that it replaces.
func EncodeRecord(r Record, previous string) string {
	l := r.Leak
	stored := storedRecord{
		l.CIDR, l.NextHop, l.Provider, l.NetworkID, l.Switch, r.SwitchUUID, l.RouterID, l.Owner, l.GatewayLost,
		nil, r.RouterUUID, r.RestoredFrom, r.SuspendedAt, r.Origin.Since, r.Origin.By,
	}
	if l.Handoff {
		stored.Handoff = &r.Handoff
	}
	return encode(stored, previous, "handoff", "router_uuid", "restored_from", "suspended_at", "since", "by")
}

// DecodeRecord reads the record of a subnet.
func DecodeRecord(subnetID, text string) (Record, error) {
	var r storedRecord
	if err := decode(text, &r); err != nil {
		return Record{}, err
	}
	l := leak.Leak{
		SubnetID: subnetID, CIDR: r.CIDR, NextHop: r.NextHop, NetworkID: r.Network, Switch: r.Switch,
		RouterID: r.Router, Owner: r.Owner, Provider: r.Provider, GatewayLost: r.GatewayLost, Handoff: r.Handoff != nil,
	}
	provider := cmp.Or(r.Provider, "none") // as in external mode
	for _, err := range []error{l.Subnet().Validate(), leak.ValidateName("its owner", r.Owner), leak.ValidateName("its provider port", provider)} {
		if err != nil {
			return Record{}, problem(err)
		}
	}
	if !ovsdb.IsValidUUID(r.SwitchUUID) {
		return Record{}, fmt.Errorf("%.40q is not a switch's UUID", r.SwitchUUID)
	}
	handoff := *cmp.Or(r.Handoff, &Handoff{})
	if handoff != (Handoff{}) && (leak.ValidateName("", handoff.Port) != nil || !handoff.NextHop.IsLinkLocalUnicast()) {
		return Record{}, errors.New("its handoff lacks a port or a link-local next hop")
	}
	return Record{l, r.SwitchUUID, handoff, r.RouterUUID, r.RestoredFrom, r.SuspendedAt.UTC(), leak.Origin{Since: r.Since.UTC(), By: r.By}}, nil
}

type settings struct {
	Advertise             leak.Advertise            `json:"advertise"`
	Reserved              []netip.Prefix            `json:"reserved"`
	WholeNetworksOnly     bool                      `json:"whole_networks_only"`
	DiscardWithoutGateway bool                      `json:"discard_without_gateway"`
	Providers             map[string][]netip.Prefix `json:"providers"`
	SkipVersionCheck      bool                      `json:"skip_version_check"`
	Delivery              leak.Delivery             `json:"delivery,omitempty"`
	ExternalIDs           map[string]string         `json:"external_ids,omitempty"`
}

// EncodeSettings returns the stored form of s. It keeps the unknown fields of previous.
func EncodeSettings(s leak.Settings, previous string) string {
	return encode(settings(s), previous, "delivery", "external_ids")
}

// DecodeSettings reads stored settings.
func DecodeSettings(text string) (leak.Settings, error) {
	var s settings
	if err := decode(text, &s); err != nil {
		return leak.Settings{}, problem(err)
	}
	if err := leak.Settings(s).Validate(); err != nil {
		return leak.Settings{}, problem(err)
	}
	return leak.Settings(s), nil
}

// Additions are what we put on other people's rows, and so may take back.
type Additions struct {
	Ports  map[string]PortAdditions // by name
	Router RouterAdditions
}

// RouterAdditions are what we put on the BGP router and its routes.
type RouterAdditions struct {
	// DynamicNeighbours says that we turned on the option dynamic_neigh_routers.
	// It had the value DynamicNeighboursWas, or none.
	DynamicNeighbours    bool   `json:"dynamic_neigh_routers"`
	DynamicNeighboursWas string `json:"dynamic_neigh_routers_was"`
	Pins                 []Pin  `json:"output_ports"`
}

// Pin is an output port that we gave to someone else's route.
type Pin struct {
	Prefix netip.Prefix `json:"prefix"`
	Port   string       `json:"port"`
}

// Equal reports whether a and b say the same.
func (a RouterAdditions) Equal(b RouterAdditions) bool {
	return a.DynamicNeighbours == b.DynamicNeighbours && a.DynamicNeighboursWas == b.DynamicNeighboursWas && slices.Equal(a.Pins, b.Pins)
}

// EncodeAddedToRouter returns the stored form of a. It keeps the unknown fields of previous.
func EncodeAddedToRouter(a RouterAdditions, previous string) string { return encode(a, previous) }

// DecodeAddedToRouter reads what EncodeAddedToRouter wrote.
func DecodeAddedToRouter(text string) (RouterAdditions, error) {
	var a RouterAdditions
	if err := decode(text, &a); err != nil {
		return RouterAdditions{}, err
	}
	return a, nil
}

// PortAdditions are what we put on a provider port.
type PortAdditions struct {
	Networks []netip.Prefix `json:"networks"`
	// Redistribute is the list that we left on the port after adding "static".
	Redistribute string `json:"redistribute"`
	// Inherited says that the port had no list of its own, so that the rest of
	// Redistribute is a copy of the router's.
	Inherited bool `json:"inherited"`
}

// Equal reports whether a and b say the same.
func (a PortAdditions) Equal(b PortAdditions) bool {
	return slices.Equal(a.Networks, b.Networks) && a.Redistribute == b.Redistribute && a.Inherited == b.Inherited
}

// EncodeAdded returns the stored form of what was added, by port name. It
// keeps the unknown fields of the ports in previous.
func EncodeAdded(added map[string]PortAdditions, previous string) string {
	var old map[string]json.RawMessage
	_ = json.Unmarshal([]byte(previous), &old) // empty for a new ledger
	ports := make(map[string]json.RawMessage, len(added))
	for port, a := range added {
		ports[port] = json.RawMessage(encode(a, string(old[port])))
	}
	return encode(ports, "")
}

// DecodeAdded reads what EncodeAdded wrote.
func DecodeAdded(text string) (map[string]PortAdditions, error) {
	added := map[string]PortAdditions{}
	if err := decode(text, &added); err != nil {
		return nil, err
	}
	return added, nil
}

// encode returns v as a JSON object, laid over the object in previous. optional
// names the fields that v may leave out, which must not outlive it either.
func encode[T any](v T, previous string, optional ...string) string {
	text, _ := json.Marshal(v) // none of our types can fail
	var old, fields map[string]json.RawMessage
	if previous == "" || json.Unmarshal([]byte(previous), &old) != nil || json.Unmarshal(text, &fields) != nil {
		return string(text)
	}
	// Decoding ignores the case of names, so a name that differs from one of
	// ours only in case is that field, and must not outlive it.
	known := slices.AppendSeq(optional, maps.Keys(fields))
	maps.DeleteFunc(old, func(name string, _ json.RawMessage) bool {
		return slices.ContainsFunc(known, func(ours string) bool { return strings.EqualFold(name, ours) })
	})
	if len(old) > 0 {
		maps.Copy(old, fields)
		text, _ = json.Marshal(old)
	}
	return string(text)
}

func decode[T any](text string, v *T) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return errors.New("it is not a JSON object")
	}
	return json.Unmarshal([]byte(text), v)
}

// problem drops a refusal's class and remedy, which are about requests.
func problem(err error) error {
	var refusal *leak.Error
	if errors.As(err, &refusal) {
		return errors.New(refusal.Problem)
	}
	return err
}
