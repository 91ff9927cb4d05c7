package main

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ovnleak/ovnleak/leak"
)

const finalizer = "ovnleak.example.com/teardown"

// subnetID keeps our IDs apart from those of the router's other hosts, whose
// leaks a resource of the same name would otherwise move or end. A name has up
// to 253 bytes, so the prefix has all the room that leak.MaxNameLen leaves.
func subnetID(name string) string { return "k/" + name }

func (o *LeakedSubnet) deleting() bool { return o.DeletionTimestamp != nil }

// intent identifies one version of what a resource asks for.
type intent struct {
	uid        types.UID
	generation int64
	deleting   bool
	finalizer  bool // nothing is leaked before it is there
}

func (o *LeakedSubnet) intent() intent {
	return intent{o.UID, o.Generation, o.deleting(), slices.Contains(o.Finalizers, finalizer)}
}

// subnet returns what o asks for. It only parses: the rules are the library's.
func (o *LeakedSubnet) subnet() (s leak.Subnet, err error) {
	s = leak.Subnet{
		ID:      subnetID(o.Name),
		Network: leak.Network{ID: o.Spec.Switch, Type: leak.Geneve, Switch: o.Spec.Switch},
		Router:  leak.Router{ID: o.Spec.Router},
	}
	if s.CIDR, err = netip.ParsePrefix(o.Spec.CIDR); err != nil {
		return s, malformed(leak.ErrBadPrefix, "spec.cidr", o.Spec.CIDR, "10.0.1.0/24")
	}
	for _, text := range o.Spec.Gateways {
		gateway, err := netip.ParseAddr(text)
		if err != nil {
			return s, malformed(leak.ErrBadInput, "spec.gateways", text, "203.0.113.10")
		}
		s.Router.Gateways = append(s.Router.Gateways, gateway)
	}
	return s, nil
}

func malformed(cause error, field, text, example string) error {
	return &leak.Error{Cause: cause, Problem: fmt.Sprintf("%s: cannot read %.60q", field, text), Remedy: "write it like " + example}
}
