package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"

	"go.yaml.in/yaml/v3"

	"github.com/ovnleak/ovnleak/internal/ledger"
)

// The file as it is written. Keys come in this order.
type (
	fileForm struct {
		Router   string           `json:"router,omitempty" yaml:"router,omitempty"`
		Settings *settingsForm    `json:"settings,omitempty" yaml:"settings,omitempty"`
		Base     *ledger.BaseForm `json:"base,omitempty" yaml:"base,omitempty"`
		Leaks    []entryForm      `json:"leaks" yaml:"leaks"`
		Version  int              `json:"version" yaml:"version"`
	}
	settingsForm struct {
		Advertise             string              `json:"advertise" yaml:"advertise"`
		Delivery              string              `json:"delivery,omitempty" yaml:"delivery,omitempty"` // left out unless chosen, for releases that lack the key
		Reserved              []string            `json:"reserved" yaml:"reserved"`
		WholeNetworksOnly     bool                `json:"whole_networks_only" yaml:"whole_networks_only"`
		DiscardWithoutGateway bool                `json:"discard_without_gateway" yaml:"discard_without_gateway"`
		Providers             map[string][]string `json:"providers" yaml:"providers"`
		SkipVersionCheck      bool                `json:"skip_version_check" yaml:"skip_version_check"`
		ExternalIDs           map[string]string   `json:"external_ids,omitempty" yaml:"external_ids,omitempty"`
	}
	entryForm struct {
		Subnet      string `json:"subnet" yaml:"subnet"`
		CIDR        string `json:"cidr,omitempty" yaml:"cidr,omitempty"`
		Network     string `json:"network,omitempty" yaml:"network,omitempty"`
		Router      string `json:"router,omitempty" yaml:"router,omitempty"`
		NextHop     string `json:"next_hop,omitempty" yaml:"next_hop,omitempty"`
		GatewayLost bool   `json:"gateway_lost,omitempty" yaml:"gateway_lost,omitempty"`
		Owner       string `json:"owner,omitempty" yaml:"owner,omitempty"`
	}
)

// YAML returns f as YAML. It fails rather than return what [Read] would refuse.
func (f File) YAML() ([]byte, error) {
	b := bytes.NewBufferString("# For `ovnleak apply`. Keep the version last: it shows that the file is whole.\n")
	enc := yaml.NewEncoder(b)
	enc.SetIndent(2)
	if err := enc.Encode(f.form()); err != nil {
		return nil, err
	}
	if err := enc.Close(); err != nil {
		return nil, err
	}
	return readable(b.Bytes())
}

// JSON is [File.YAML] for JSON.
func (f File) JSON() ([]byte, error) {
	data, err := json.MarshalIndent(f.form(), "", "  ")
	if err != nil {
		return nil, err
	}
	return readable(append(data, '\n'))
}

func readable(data []byte) ([]byte, error) {
	if _, err := Read(bytes.NewReader(data)); err != nil {
		return nil, fmt.Errorf("the export could not be applied again: %w", err)
	}
	return data, nil
}

func (f File) form() fileForm {
	form := fileForm{Router: f.Router, Leaks: make([]entryForm, len(f.Leaks)), Version: Version}
	if s := f.Settings; s != nil {
		form.Settings = &settingsForm{
			Advertise: s.Advertise.String(), Delivery: s.Delivery.String(), Reserved: texts(s.Reserved), Providers: map[string][]string{},
			WholeNetworksOnly: s.WholeNetworksOnly, DiscardWithoutGateway: s.DiscardWithoutGateway, SkipVersionCheck: s.SkipVersionCheck,
			ExternalIDs: s.ExternalIDs,
		}
		for port, addrs := range s.Providers {
			form.Settings.Providers[port] = texts(addrs)
		}
	}
	if f.Base != nil {
		base := f.Base.Form()
		form.Base = &base
	}
	for i, e := range f.Leaks {
		form.Leaks[i] = entryForm{
			Subnet: e.Subnet, Network: e.Network, Router: e.Router, GatewayLost: e.GatewayLost, Owner: e.Owner,
			CIDR: string(e.CIDR.AppendTo(nil)), NextHop: string(e.NextHop.AppendTo(nil)), // empty when zero
		}
	}
	return form
}

func texts(prefixes []netip.Prefix) []string {
	list := make([]string, len(prefixes))
	for i, p := range prefixes {
		list[i] = p.String()
	}
	return list
}
