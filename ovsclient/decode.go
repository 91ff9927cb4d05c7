package ovsclient

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-faster/jx"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// A decoder turns OVSDB's JSON notation into libovsdb's Go values in one pass.
// libovsdb's own methods give the same values, but encode and parse a value
// again at each level of nesting.
type decoder struct {
	*jx.Decoder

	// names holds the column names and map keys seen so far. Nearly every row
	// repeats them, so the rows share one copy of each.
	names map[string]any
}

// maxNames bounds decoder.names, since the keys of a map can all differ.
const maxNames = 1024

func newDecoder(data []byte) *decoder {
	return &decoder{Decoder: jx.DecodeBytes(data), names: map[string]any{}}
}

// name returns text as a string, already boxed for use as a key of an OvsMap.
func (d *decoder) name(text []byte) any {
	name, ok := d.names[string(text)]
	if !ok {
		s := string(text)
		if name = s; len(d.names) < maxNames {
			d.names[s] = name
		}
	}
	return name
}

// tuple reads an array that has exactly one element for each function.
func (d *decoder) tuple(elements ...func() error) error {
	n := 0
	err := d.Arr(func(*jx.Decoder) error {
		if n++; n > len(elements) {
			return d.Skip()
		}
		return elements[n-1]()
	})
	if err == nil && n != len(elements) {
		return fmt.Errorf("an array has %d elements in place of %d", n, len(elements))
	}
	return err
}

// results reads the reply to a transaction.
func (d *decoder) results() ([]ovsdb.OperationResult, error) {
	results := []ovsdb.OperationResult{}
	err := d.Arr(func(*jx.Decoder) error {
		result, err := d.result()
		results = append(results, result)
		return err
	})
	return results, err
}

func (d *decoder) result() (r ovsdb.OperationResult, _ error) {
	if d.Next() == jx.Null { // an operation after the one that failed
		return r, d.Null()
	}
	err := d.ObjBytes(func(_ *jx.Decoder, key []byte) (err error) {
		if d.Next() == jx.Null {
			return d.Null()
		}
		switch string(key) {
		case "count":
			r.Count, err = d.Int()
		case "error":
			r.Error, err = d.Str()
		case "details":
			r.Details, err = d.Str()
		case "uuid":
			err = d.tuple(d.Skip, func() (err error) { r.UUID.GoUUID, err = d.Str(); return err })
		case "rows":
			r.Rows = []ovsdb.Row{}
			err = d.Arr(func(*jx.Decoder) error {
				row, err := d.row(nil)
				r.Rows = append(r.Rows, row)
				return err
			})
		default:
			err = d.Skip()
		}
		return err
	})
	return r, err
}

// row reads a row, less the hidden columns.
func (d *decoder) row(hidden []string) (ovsdb.Row, error) {
	row := ovsdb.Row{}
	return row, d.ObjBytes(func(_ *jx.Decoder, key []byte) (err error) {
		column, _ := d.name(key).(string)
		if slices.Contains(hidden, column) {
			return d.Skip()
		}
		row[column], err = d.value()
		return err
	})
}

// value reads an atom, a set or a map.
func (d *decoder) value() (v any, err error) {
	switch d.Next() {
	case jx.String:
		return d.Str()
	case jx.Bool:
		return d.Bool()
	case jx.Number:
		return d.number()
	}
	var tag []byte
	err = d.tuple(
		func() (err error) { tag, err = d.StrBytes(); return err },
		func() (err error) { v, err = d.tagged(tag); return err })
	return v, err
}

// number reads a number exactly. jx's Float64 can be off in the last digit.
func (d *decoder) number() (float64, error) {
	text, err := d.Raw()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
}

// tagged reads the second half of a pair such as ["set", [...]].
func (d *decoder) tagged(tag []byte) (any, error) {
	switch string(tag) {
	case "uuid", "named-uuid":
		uuid, err := d.Str()
		return ovsdb.UUID{GoUUID: uuid}, err
	case "set":
		members := []any{}
		err := d.Arr(func(*jx.Decoder) error {
			member, err := d.value()
			members = append(members, member)
			return err
		})
		return ovsdb.OvsSet{GoSet: members}, err
	case "map":
		pairs := map[any]any{}
		return ovsdb.OvsMap{GoMap: pairs}, d.Arr(func(*jx.Decoder) error {
			var key any
			return d.tuple(
				func() (err error) { key, err = d.key(); return err },
				func() (err error) { pairs[key], err = d.value(); return err })
		})
	}
	return nil, fmt.Errorf("%q is not a kind of value", tag)
}

// key reads the key of a pair in a map.
func (d *decoder) key() (any, error) {
	if d.Next() == jx.String {
		text, err := d.StrBytes()
		return d.name(text), err
	}
	key, err := d.value()
	switch key.(type) {
	case ovsdb.OvsSet, ovsdb.OvsMap:
		return nil, errors.New("the key of a map is not an atom")
	}
	return key, err
}

// pieceRows is the most rows that are decoded at a time.
const pieceRows = 256

var errStopped = errors.New("the caller wants no more pieces")

// updates reads a monitor's changes, and yields them a piece at a time. It
// leaves out the columns that hidden lists for each table.
func (d *decoder) updates(hidden map[string][]string, yield func(ovsdb.TableUpdates2) bool) error {
	piece, rows := ovsdb.TableUpdates2{}, 0
	err := d.Obj(func(_ *jx.Decoder, table string) error {
		return d.Obj(func(_ *jx.Decoder, uuid string) error {
			update, err := d.rowUpdate(hidden[table])
			if err != nil {
				return err
			}
			if piece[table] == nil {
				piece[table] = ovsdb.TableUpdate2{}
			}
			piece[table][uuid] = update
			if rows++; rows < pieceRows {
				return nil
			}
			if !yield(piece) {
				return errStopped
			}
			piece, rows = ovsdb.TableUpdates2{}, 0
			return nil
		})
	})
	if errors.Is(err, errStopped) {
		return nil
	}
	if err == nil && rows > 0 {
		yield(piece)
	}
	return err
}

func (d *decoder) rowUpdate(hidden []string) (*ovsdb.RowUpdate2, error) {
	update := &ovsdb.RowUpdate2{}
	return update, d.ObjBytes(func(_ *jx.Decoder, kind []byte) error {
		if string(kind) == "delete" { // the server sends null, which libovsdb would leave nil
			update.Delete = &ovsdb.Row{}
			return d.Skip()
		}
		row, err := d.row(hidden)
		switch string(kind) {
		case "initial":
			update.Initial = &row
		case "insert":
			update.Insert = &row
		case "modify":
			update.Modify = &row
		default:
			return fmt.Errorf("%q is not a kind of update", kind)
		}
		return err
	})
}
