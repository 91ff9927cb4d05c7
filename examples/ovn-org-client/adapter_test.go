package main

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	oldovsdb "github.com/ovn-org/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

func newAdapter(t *testing.T, address string) adapter {
	nb, err := connect(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(nb.Close)
	return adapter{nb}
}

// Each transaction is in the form that the server reads, and they run in order.
var transactions = []struct {
	name, ops string
	errors    []string // of each result
}{
	{"chosen UUIDs, empty sets and maps", `[
		{"op": "insert", "table": "Logical_Switch_Port", "uuid": "00000000-0000-4000-8000-000000000001", "row": {"name": "p", "tag_request": 7}},
		{"op": "insert", "table": "Logical_Switch", "uuid": "00000000-0000-4000-8000-000000000002", "row": {
			"name": "", "ports": ["uuid", "00000000-0000-4000-8000-000000000001"], "acls": ["set", []], "other_config": ["map", []]}},
		{"op": "insert", "table": "Address_Set", "uuid": "00000000-0000-4000-8000-000000000003", "row": {
			"name": "a", "addresses": ["set", ["set", "uuid"]], "external_ids": ["map", [["<é>", ""]]]}}
	]`, []string{"", "", ""}},
	{"rows come back with their types", `[
		{"op": "select", "table": "Logical_Switch", "where": [], "columns": ["_uuid", "name", "ports", "acls", "other_config"]},
		{"op": "select", "table": "Logical_Switch_Port", "where": [], "columns": ["tag_request", "enabled"]},
		{"op": "select", "table": "Address_Set", "where": [], "columns": ["addresses", "external_ids"]},
		{"op": "select", "table": "Address_Set", "where": [["addresses", "==", ["set", []]]]}
	]`, []string{"", "", "", ""}},
	{"a guard on empty values holds, and a count comes back", `[
		{"op": "wait", "table": "Logical_Switch", "timeout": 0, "where": [["name", "==", ""]], "columns": ["acls", "other_config"],
			"until": "==", "rows": [{"acls": ["set", []], "other_config": ["map", []]}]},
		{"op": "mutate", "table": "Address_Set", "where": [["name", "==", "a"]], "mutations": [["external_ids", "insert", ["map", [["k", "v"]]]]]}
	]`, []string{"", ""}},
	{"a guard fails at once, in its place", `[
		{"op": "select", "table": "Address_Set", "where": [], "columns": ["name"]},
		{"op": "wait", "table": "Address_Set", "timeout": 0, "where": [["name", "==", "a"]], "columns": ["external_ids"],
			"until": "==", "rows": [{"external_ids": ["map", []]}]},
		{"op": "delete", "table": "Address_Set", "where": [["name", "==", "a"]]}
	]`, []string{"", "timed out", ""}},
	{"a failed commit is one more result", `[
		{"op": "mutate", "table": "Logical_Switch", "where": [["name", "==", ""]],
			"mutations": [["ports", "insert", ["uuid", "00000000-0000-4000-8000-000000000004"]]]}
	]`, []string{"", "referential integrity violation"}},
}

func TestTheAdapterAnswersAsTheNewClientDoes(t *testing.T) {
	t.Parallel()
	reference := lab.Start(t, lab.Options{NoNorthd: true}).Client(t)
	adapted := newAdapter(t, lab.Start(t, lab.Options{NoNorthd: true}).NB)
	for _, tx := range transactions {
		t.Run(tx.name, func(t *testing.T) {
			var ops []ovsdb.Operation
			require.NoError(t, json.Unmarshal([]byte(tx.ops), &ops))
			oldOps, err := convert[[]oldovsdb.Operation](ops)
			require.NoError(t, err)
			sent, err := json.Marshal(oldOps)
			require.NoError(t, err)
			require.JSONEq(t, tx.ops, string(sent))

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a wait that lost its timeout never ends
			defer cancel()
			want, err := reference.Transact(ctx, ops...)
			require.NoError(t, err)
			got, err := adapted.Transact(ctx, ops...)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			var errors []string
			for _, result := range got {
				errors = append(errors, result.Error)
			}
			assert.Equal(t, tx.errors, errors)
		})
	}
}

func TestTheClientsOwnErrorComesThrough(t *testing.T) {
	t.Parallel()
	adapted := newAdapter(t, lab.StartServer(t).Address)
	_, err := adapted.Transact(t.Context(), ovsdb.Operation{Op: ovsdb.OperationSelect, Table: "No_Such_Table"})
	assert.ErrorContains(t, err, "validation failed")
}
