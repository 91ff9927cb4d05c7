package ledger

import (
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// Base declares a BGP router that we make. Package topology documents the fields.
type Base struct {
	VRF          int
	Providers    []leak.ProviderNetwork
	Uplinks      []leak.Uplink // by chassis, then by physical network
	AdvertiseNAT bool
}

// Clone returns a copy that shares no memory with b.
func (b Base) Clone() Base {
	b.Providers, b.Uplinks = slices.Clone(b.Providers), slices.Clone(b.Uplinks)
	for i, p := range b.Providers {
		b.Providers[i].Addresses = slices.Clone(p.Addresses)
	}
	for i, u := range b.Uplinks {
		b.Uplinks[i].Addresses, b.Uplinks[i].Peers = slices.Clone(u.Addresses), slices.Clone(u.Peers)
	}
	return b
}

// UplinksOf returns the uplinks of a chassis.
func (b Base) UplinksOf(chassis string) []leak.Uplink {
	return slices.DeleteFunc(slices.Clone(b.Uplinks), func(u leak.Uplink) bool { return u.Chassis != chassis })
}

// Joined returns the chassis that have an uplink, in order.
func (b Base) Joined() (chassis []string) {
	for _, u := range b.Uplinks {
		chassis = append(chassis, u.Chassis)
	}
	return slices.Compact(chassis)
}

// BaseForm is a base as it is written, in the ledger and in an exported file.
type BaseForm struct {
	VRF          int            `json:"vrf" yaml:"vrf"`
	AdvertiseNAT bool           `json:"advertise_nat" yaml:"advertise_nat"`
	Providers    []providerForm `json:"provider_networks" yaml:"provider_networks"`
	Uplinks      []uplinkForm   `json:"uplinks" yaml:"uplinks"`
}

type providerForm struct {
	PhysicalNetwork string         `json:"physical_network,omitempty" yaml:"physical_network,omitempty"`
	VLAN            int            `json:"vlan,omitempty" yaml:"vlan,omitempty"`
	Switch          string         `json:"switch,omitempty" yaml:"switch,omitempty"`
	Addresses       []netip.Prefix `json:"addresses" yaml:"addresses"`
	MAC             string         `json:"mac" yaml:"mac"`
}

type uplinkForm struct {
	Chassis         string         `json:"chassis" yaml:"chassis"`
	PhysicalNetwork string         `json:"physical_network" yaml:"physical_network"`
	VLAN            int            `json:"vlan,omitempty" yaml:"vlan,omitempty"`
	Addresses       []netip.Prefix `json:"addresses" yaml:"addresses"`
	Peers           []netip.Addr   `json:"peers" yaml:"peers"`
	BFD             bool           `json:"bfd" yaml:"bfd"`
	MAC             string         `json:"mac" yaml:"mac"`
}

// Form returns b as it is written.
func (b Base) Form() BaseForm {
	form := BaseForm{VRF: b.VRF, AdvertiseNAT: b.AdvertiseNAT, Uplinks: []uplinkForm{}}
	for _, p := range b.Providers {
		form.Providers = append(form.Providers, providerForm(p))
	}
	for _, u := range b.Uplinks {
		form.Uplinks = append(form.Uplinks, uplinkForm(u))
	}
	return form
}

// EncodeBase returns the stored form of b. It keeps the unknown fields of previous.
func EncodeBase(b Base, previous string) string { return encode(b.Form(), previous) }

// DecodeBase reads a stored base.
func DecodeBase(text string) (*Base, error) {
	var form BaseForm
	if err := decode(text, &form); err != nil {
		return nil, err
	}
	b := Base{VRF: form.VRF, AdvertiseNAT: form.AdvertiseNAT}
	for _, p := range form.Providers {
		b.Providers = append(b.Providers, leak.ProviderNetwork(p))
	}
	for _, u := range form.Uplinks {
		b.Uplinks = append(b.Uplinks, leak.Uplink(u))
	}
	if err := b.Validate(); err != nil {
		return nil, problem(err)
	}
	b = b.Completed(nil)
	return &b, nil
}

// Interconnect names the rows that join a BGP router to a network.
type Interconnect struct{ RouterPort, SwitchPort, Switch, Localnet string }

// NewInterconnect returns the names that follow from those of a router port and a switch.
func NewInterconnect(routerPort, sw string) Interconnect {
	return Interconnect{routerPort, sw + "-router", sw, sw + "-localnet"}
}

// FirstInterconnect returns the names of the way to a base's first provider network.
func FirstInterconnect(router string) Interconnect {
	return NewInterconnect(router+"-provider", router+"-interconnect")
}

// HasFirstName reports whether the name of a base's row is one that a base with one
// provider network has. Such a row needs no [MarkBase], since its name tells whose it is.
func HasFirstName(router, name string) bool {
	first := FirstInterconnect(router)
	return slices.Contains([]string{router, first.RouterPort, first.SwitchPort, first.Switch, first.Localnet}, name)
}
