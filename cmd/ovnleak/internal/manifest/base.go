package manifest

import (
	"net/netip"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

func (f *File) readBase(key string, n *yaml.Node) error {
	b := new(ledger.Base)
	f.Base = b
	err := object(map[string]reader{
		"vrf":           number(&b.VRF),
		"advertise_nat": boolean(&b.AdvertiseNAT),
		"provider_networks": list(func(key string, n *yaml.Node) error {
			p, err := readProvider(key, n)
			b.Providers = append(b.Providers, p)
			return err
		}),
		"uplinks": list(func(key string, n *yaml.Node) error {
			u, err := readUplink(key, n)
			b.Uplinks = append(b.Uplinks, u)
			return err
		}),
	})(key, n)
	if err != nil {
		return err
	}
	for _, key := range []string{"uplinks", "vrf", "advertise_nat"} {
		if !hasKey(n, key) { // its zero value could cut the cloud off
			return bad(n.Line, "write the whole base, as export does", "the base has no %q", key)
		}
	}
	return atLine(n.Line, b.Validate())
}

func hasKey(mapping *yaml.Node, key string) bool {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return true
		}
	}
	return false
}

func readProvider(key string, n *yaml.Node) (p leak.ProviderNetwork, _ error) {
	err := object(map[string]reader{
		"physical_network": optional(name(&p.PhysicalNetwork)),
		"vlan":             optional(number(&p.VLAN)),
		"switch":           optional(name(&p.Switch)),
		"addresses":        prefixes(&p.Addresses),
		"mac":              optional(name(&p.MAC)),
	})(key, n)
	if err != nil {
		return p, err
	}
	return p, atLine(n.Line, ledger.ValidateProvider(p))
}

func readUplink(key string, n *yaml.Node) (u leak.Uplink, _ error) {
	err := object(map[string]reader{
		"chassis":          name(&u.Chassis),
		"physical_network": name(&u.PhysicalNetwork),
		"vlan":             optional(number(&u.VLAN)),
		"addresses":        prefixes(&u.Addresses),
		"peers": list(func(key string, n *yaml.Node) error {
			u.Peers = append(u.Peers, netip.Addr{})
			return address(&u.Peers[len(u.Peers)-1])(key, n)
		}),
		"bfd": optional(boolean(&u.BFD)),
		"mac": optional(name(&u.MAC)),
	})(key, n)
	if err != nil {
		return u, err
	}
	return u, atLine(n.Line, ledger.ValidateUplink(u))
}

func prefixes(into *[]netip.Prefix) reader {
	return list(prefix(func(p netip.Prefix) error {
		*into = append(*into, p)
		return nil
	}))
}

func number(into *int) reader {
	return scalar(func(key, text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil {
			return bad(0, "write a whole number, in decimal", "%s is %.60q", key, text)
		}
		return nil
	})
}
