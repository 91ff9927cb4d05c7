package ovnfake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A request is an operation as the server receives it. What libovsdb left out
// is nil or empty.
type request struct {
	Op        string           `json:"op"`
	Table     string           `json:"table"`
	Where     []clause         `json:"where"`
	Row       map[string]any   `json:"row"`
	Rows      []map[string]any `json:"rows"`
	Columns   []string         `json:"columns"`
	Mutations []clause         `json:"mutations"`
	Until     string           `json:"until"`
	Timeout   *int             `json:"timeout"`
	UUID      string           `json:"uuid"`
	UUIDName  string           `json:"uuid-name"`
	Durable   *bool            `json:"durable"`
	Comment   *string          `json:"comment"`
	Lock      *string          `json:"lock"`
}

// A clause is a condition or a mutation: a column, an operator and a value.
type clause [3]any

func (c clause) parts() (name, operator string, value any) {
	name, _ = c[0].(string)
	operator, _ = c[1].(string)
	return name, operator, c[2]
}

// checkMembers requires that r has the members that its operation needs, and
// none that it does not allow.
func (r *request) checkMembers(needed, allowed []string) *failure {
	for _, m := range []struct {
		name    string
		present bool
	}{
		{"where", r.Where != nil},
		{"row", r.Row != nil},
		{"rows", r.Rows != nil},
		{"columns", r.Columns != nil},
		{"mutations", r.Mutations != nil},
		{"until", r.Until != ""},
		{"timeout", r.Timeout != nil},
		{"uuid", r.UUID != ""},
		{"uuid-name", r.UUIDName != ""},
		{"durable", r.Durable != nil},
		{"comment", r.Comment != nil},
		{"lock", r.Lock != nil},
	} {
		switch isNeeded := slices.Contains(needed, m.name); {
		case isNeeded && !m.present:
			return fail(syntaxError, "%s needs %q, and libovsdb leaves out an empty one", r.Op, m.name)
		case m.present && !isNeeded && !slices.Contains(allowed, m.name):
			return fail(syntaxError, "%s does not take %q", r.Op, m.name)
		}
	}
	return nil
}

// A reply is the result of an operation as the server sends it.
type reply struct {
	Count   int              `json:"count,omitzero"`
	UUID    any              `json:"uuid,omitzero"`
	Rows    []map[string]any `json:"rows,omitzero"`
	Error   errorTag         `json:"error,omitzero"`
	Details string           `json:"details,omitzero"`
}

// An errorTag is ovsdb-server's name for a kind of failure.
type errorTag string

const (
	syntaxError         errorTag = "syntax error"
	unknownColumn       errorTag = "unknown column"
	unknownFunction     errorTag = "unknown function"
	unknownMutator      errorTag = "unknown mutator"
	constraintViolation errorTag = "constraint violation"
	integrityViolation  errorTag = "referential integrity violation"
	duplicateUUID       errorTag = "duplicate uuid"
	duplicateUUIDName   errorTag = "duplicate uuid-name"
	rangeError          errorTag = "range error"
	timedOut            errorTag = "timed out"
	notSupported        errorTag = "not supported"
	otherError          errorTag = "ovsdb error"
)

// A failure is why an operation or a commit failed. It is no Go error, since it
// reaches the caller among the results.
type failure struct {
	tag     errorTag
	details string
}

func fail(tag errorTag, format string, args ...any) *failure {
	return &failure{tag, fmt.Sprintf(format, args...)}
}

// in says which column the failure is about.
func (f *failure) in(t *table, name string) *failure {
	return fail(f.tag, "%s.%s: %s", t.name, name, f.details)
}

func (f *failure) reply() reply { return reply{Error: f.tag, Details: f.details} }

// send returns ops as they arrive at a server.
func send(ops []ovsdb.Operation) ([]request, error) {
	data, err := json.Marshal(ops)
	if err != nil {
		return nil, fmt.Errorf("ovnfake: encoding operations: %w", err)
	}
	// Escaped backslashes go first: what follows one is plain text.
	if bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), []byte(`\u0000`)) {
		return nil, errors.New("ovnfake: a string holds a NUL byte, on which ovsdb-server closes the connection")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var requests []request
	if err := decoder.Decode(&requests); err != nil {
		return nil, fmt.Errorf("ovnfake: decoding operations: %w", err)
	}
	return requests, nil
}

// receive returns replies as a libovsdb client decodes them.
func receive(replies []reply) ([]ovsdb.OperationResult, error) {
	data, err := json.Marshal(replies)
	if err != nil {
		return nil, fmt.Errorf("ovnfake: encoding results: %w", err)
	}
	var results []ovsdb.OperationResult
	if err := json.Unmarshal(data, &results); err != nil {
		return nil, fmt.Errorf("ovnfake: decoding results: %w", err)
	}
	return results, nil
}
