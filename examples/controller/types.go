package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "ovnleak.example.com", Version: "v1alpha1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(groupVersion, &LeakedSubnet{}, &LeakedSubnetList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return scheme
}

// LeakedSubnet asks for one subnet to be leaked. It is cluster-scoped, because
// whoever can write one can send the fabric's traffic to any switch.
type LeakedSubnet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec holds addresses as text. With netip's types, one malformed resource
// would fail the decoding of every list.
type Spec struct {
	CIDR     string   `json:"cidr"`
	Switch   string   `json:"switch"`
	Router   string   `json:"router"`
	Gateways []string `json:"gateways,omitempty"`
}

// Status is what the controller last saw.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	CIDR               string             `json:"cidr,omitempty"` // what is leaked, whatever the spec says
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// LeakedSubnetList is a list of [LeakedSubnet].
type LeakedSubnetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LeakedSubnet `json:"items"`
}

// DeepCopy returns a copy that shares no memory with o.
func (o *LeakedSubnet) DeepCopy() *LeakedSubnet {
	out := *o
	out.ObjectMeta = *o.ObjectMeta.DeepCopy()
	out.Spec.Gateways = slices.Clone(o.Spec.Gateways)
	out.Status.Conditions = slices.Clone(o.Status.Conditions)
	return &out
}

// DeepCopyObject implements [runtime.Object].
func (o *LeakedSubnet) DeepCopyObject() runtime.Object { return o.DeepCopy() }

// DeepCopyObject implements [runtime.Object].
func (l *LeakedSubnetList) DeepCopyObject() runtime.Object {
	out := &LeakedSubnetList{TypeMeta: l.TypeMeta, Items: slices.Clone(l.Items)}
	l.DeepCopyInto(&out.ListMeta)
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return out
}
