package nbserver

import (
	"context"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// An operation is an ovsdb.Operation whose values are left as plain JSON.
// libovsdb's own decoding would round large integers, and panics on some
// malformed values that the database should get to reject.
type operation struct {
	ovsdb.Operation
	Row       object   `json:"row"`
	Rows      []object `json:"rows"`
	Where     []clause `json:"where"`
	Mutations []clause `json:"mutations"`
}

// A clause is a condition or a mutation: a column, an operator and a value.
type clause [3]any

func (c clause) condition() ovsdb.Condition {
	column, _ := c[0].(string)
	function, _ := c[1].(string)
	return ovsdb.NewCondition(column, ovsdb.ConditionFunction(function), c[2])
}

func (c clause) mutation() ovsdb.Mutation {
	parts := c.condition()
	return ovsdb.Mutation{Column: parts.Column, Mutator: ovsdb.Mutator(parts.Function), Value: parts.Value}
}

func (o operation) forDB() ovsdb.Operation {
	op := o.Operation
	op.Row = o.Row
	for _, r := range o.Rows {
		op.Rows = append(op.Rows, r)
	}
	for _, c := range o.Where {
		op.Where = append(op.Where, c.condition())
	}
	for _, c := range o.Mutations {
		op.Mutations = append(op.Mutations, c.mutation())
	}
	return op
}

func (s *session) transact(ctx context.Context, req request) error {
	name, err := req.database()
	if err != nil {
		return err
	}
	ops := make([]ovsdb.Operation, len(req.Params)-1)
	for i := range ops {
		var op operation
		if err := req.param(i+1, &op); err != nil {
			return err
		}
		ops[i] = op.forDB()
	}
	if name == statusDB {
		return s.selectStatus(req, ops)
	}
	// The session goes on reading meanwhile, since a BeforeCommit hook may use this very client.
	s.running.Go(func() {
		if results, err := s.db.Transact(ctx, ops...); err != nil {
			s.refuse(req, err)
		} else {
			s.answer(req, resultsNotation(ops, results))
		}
	})
	return nil
}

// resultsNotation returns results as ovsdb-server writes them: each has only the
// members of its operation, and those after a failure are null.
func resultsNotation(ops []ovsdb.Operation, results []ovsdb.OperationResult) []object {
	out := make([]object, len(results))
	for i, r := range results {
		if r.Error != "" {
			out[i] = object{"error": r.Error, "details": r.Details}
			break
		}
		switch ops[i].Op {
		case ovsdb.OperationInsert:
			out[i] = object{"uuid": r.UUID}
		case ovsdb.OperationSelect:
			out[i] = object{"rows": r.Rows}
		case ovsdb.OperationWait:
			out[i] = object{}
		default:
			out[i] = object{"count": r.Count}
		}
	}
	return out
}
