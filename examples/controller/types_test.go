package main

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/ovnleak/ovnleak/leak"
)

func readYAML[T any](t *testing.T, path string) (v T) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, &v))
	return v
}

// An API server silently drops a field that the schema lacks.
func TestTheCRDDescribesTheGoType(t *testing.T) {
	crd := readYAML[apiextensions.CustomResourceDefinition](t, "config/crd.yaml").Spec
	require.Len(t, crd.Versions, 1)
	version := crd.Versions[0]
	assert.Equal(t, groupVersion.String(), crd.Group+"/"+version.Name)
	assert.Equal(t, reflect.TypeFor[LeakedSubnet]().Name(), crd.Names.Kind)
	assert.Equal(t, apiextensions.ClusterScoped, crd.Scope)
	assert.NotNil(t, version.Subresources.Status)
	assertDescribes(t, *version.Schema.OpenAPIV3Schema, reflect.TypeFor[LeakedSubnet](), "")
}

func assertDescribes(t *testing.T, schema apiextensions.JSONSchemaProps, typ reflect.Type, path string) {
	kind := typ.Kind()
	if typ == reflect.TypeFor[metav1.Time]() {
		kind = reflect.String
	}
	types := map[reflect.Kind]string{reflect.String: "string", reflect.Int64: "integer", reflect.Slice: "array", reflect.Struct: "object"}
	require.Equal(t, types[kind], schema.Type, path)
	if kind == reflect.Slice {
		assertDescribes(t, *schema.Items.Schema, typ.Elem(), path+"[]")
	}
	if kind != reflect.Struct || path == ".metadata" {
		return
	}
	var fields int
	var required []string
	for _, f := range reflect.VisibleFields(typ) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || len(f.Index) > 1 && typ.Field(f.Index[0]).Tag.Get("json") != ",inline" {
			continue
		}
		fields++
		if options == "" {
			required = append(required, name)
		}
		assertDescribes(t, schema.Properties[name], f.Type, path+"."+name)
	}
	assert.Len(t, schema.Properties, fields, path)
	assert.ElementsMatch(t, required, schema.Required, path)
}

func TestTheSampleIsLeaked(t *testing.T) {
	sample := readYAML[LeakedSubnet](t, "config/sample.yaml")
	require.Equal(t, groupVersion.WithKind("LeakedSubnet"), sample.GroupVersionKind())
	inMode(t, leak.Hosts, func(_ *testing.T, r *rig) { r.leaked(sample.Name, sample.Spec) })
}

func TestACopySharesNothing(t *testing.T) {
	build := func() *LeakedSubnetList {
		return &LeakedSubnetList{Items: []LeakedSubnet{{
			ObjectMeta: metav1.ObjectMeta{Finalizers: []string{finalizer}},
			Spec:       Spec{Gateways: []string{"203.0.113.10"}},
			Status:     Status{Conditions: []metav1.Condition{{Type: conditionReady}}},
		}}}
	}
	original := build()
	copied := original.DeepCopyObject().(*LeakedSubnetList)
	require.Equal(t, original, copied)
	o := &copied.Items[0]
	o.Name, o.Finalizers[0], o.Spec.Gateways[0], o.Status.Conditions[0].Type = "x", "x", "x", "x"
	require.Equal(t, build(), original)
}
