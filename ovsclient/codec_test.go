package ovsclient

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	anyUUID = rapid.StringMatching(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	anyText = rapid.OneOf(rapid.String(), anyUUID,
		rapid.SampledFrom([]string{"", "set", "map", "uuid", "}", `{\`, `"}`, "\"\\\n\t<\u2028😀", "a\xff\xfeb", "0000000x-0000-0000-0000-000000000000"}))
	anyKey = rapid.OneOf(rapid.String().AsAny(), rapid.IntRange(-9, 9).AsAny(), rapid.Map(anyUUID, asUUID))

	anyAtom = rapid.OneOf(anyText.AsAny(), rapid.Bool().AsAny(), rapid.Int().AsAny(), rapid.Int64().AsAny(),
		rapid.Float64().AsAny(), rapid.Map(anyText, asUUID))
	anyValue = rapid.OneOf(anyAtom,
		rapid.Map(rapid.SliceOfN(anyAtom, 0, 3), func(members []any) any { return ovsdb.OvsSet{GoSet: members} }),
		rapid.Map(rapid.MapOfN(anyKey, anyAtom, 0, 3), func(pairs map[any]any) any { return ovsdb.OvsMap{GoMap: pairs} }))
	anyRow = rapid.Map(rapid.MapOfN(rapid.String(), anyValue, 0, 3), func(m map[string]any) ovsdb.Row { return m })
)

func asUUID(s string) any { return ovsdb.UUID{GoUUID: s} }

func marshal(t require.TestingT, v any) []byte {
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return data
}

func TestResultsDecodeAsInLibovsdb(t *testing.T) {
	member := map[string]*rapid.Generator[any]{
		"count": rapid.IntMin(0).AsAny(), "error": anyText.AsAny(), "details": anyText.AsAny(), "syntax": anyText.AsAny(),
		"uuid": rapid.Map(anyUUID, asUUID), "rows": rapid.SliceOfN(anyRow, 0, 3).AsAny(),
	}
	result := rapid.Custom(func(t *rapid.T) (r map[string]any) { // nil is an operation that never ran
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(member))), 0, 3).Draw(t, "members") {
			if r == nil {
				r = map[string]any{}
			}
			r[name] = member[name].Draw(t, name)
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		data := marshal(t, rapid.SliceOfN(result, 0, 4).Draw(t, "results"))
		var want []ovsdb.OperationResult
		require.NoError(t, json.Unmarshal(data, &want))
		got, err := newDecoder(data).results()
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestUpdatesDecodeAsInLibovsdb(t *testing.T) {
	update := rapid.MapOfN(rapid.SampledFrom([]string{"initial", "insert", "modify"}), anyRow, 1, 1)
	rapid.Check(t, func(t *rapid.T) {
		data := marshal(t, rapid.MapOfN(rapid.String(), rapid.MapOfN(anyUUID, update, 1, 3), 1, 3).Draw(t, "updates"))
		var want, got ovsdb.TableUpdates2
		require.NoError(t, json.Unmarshal(data, &want))
		require.NoError(t, newDecoder(data).updates(nil, func(piece ovsdb.TableUpdates2) bool { got = piece; return true }))
		require.Equal(t, want, got)
	})
}

func TestOperationsEncodeAsInLibovsdb(t *testing.T) {
	condition := rapid.Custom(func(t *rapid.T) ovsdb.Condition {
		return ovsdb.NewCondition(anyText.Draw(t, "column"), ovsdb.ConditionFunction(anyText.Draw(t, "function")), anyValue.Draw(t, "value"))
	})
	mutation := rapid.Map(condition, func(c ovsdb.Condition) ovsdb.Mutation {
		return *ovsdb.NewMutation(c.Column, ovsdb.Mutator(c.Function), c.Value)
	})
	rapid.Check(t, func(t *rapid.T) {
		op := ovsdb.Operation{
			Op:        rapid.SampledFrom([]string{"", ovsdb.OperationSelect, ovsdb.OperationWait}).Draw(t, "op"),
			Table:     anyText.Draw(t, "table"),
			Row:       anyRow.Draw(t, "row"),
			Rows:      rapid.SliceOfN(rapid.OneOf(anyRow, rapid.Just[ovsdb.Row](nil)), 0, 2).Draw(t, "rows"),
			Columns:   rapid.SliceOfN(anyText, 0, 2).Draw(t, "columns"),
			Mutations: rapid.SliceOfN(mutation, 0, 2).Draw(t, "mutations"),
			Timeout:   rapid.Ptr(rapid.Int(), true).Draw(t, "timeout"),
			Where:     rapid.SliceOfN(condition, 0, 2).Draw(t, "where"),
			Until:     anyText.Draw(t, "until"),
			Durable:   rapid.Ptr(rapid.Bool(), true).Draw(t, "durable"),
			Comment:   rapid.Ptr(anyText, true).Draw(t, "comment"),
			Lock:      rapid.Ptr(anyText, true).Draw(t, "lock"),
			UUID:      anyText.Draw(t, "uuid"),
			UUIDName:  anyText.Draw(t, "name"),
		}
		got, err := encodeRequest(7, "transact", Northbound, &op)
		require.NoError(t, err)
		want := marshal(t, map[string]any{"id": 7, "method": "transact", "params": ovsdb.NewTransactArgs(Northbound, op)})
		require.Equal(t, meaning(t, want), meaning(t, got))
		require.Equal(t, bytes.ToValidUTF8(got, nil), got)
	})
}

// meaning parses JSON, and sorts the pairs of each OVSDB map, which have no order.
func meaning(t require.TestingT, data []byte) (v any) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	require.NoError(t, d.Decode(&v))
	var sortPairs func(any)
	sortPairs = func(v any) {
		switch v := v.(type) {
		case map[string]any:
			for _, member := range v {
				sortPairs(member)
			}
		case []any:
			for _, element := range v {
				sortPairs(element)
			}
			if len(v) == 2 && v[0] == "map" {
				pairs, _ := v[1].([]any)
				slices.SortFunc(pairs, func(a, b any) int { return bytes.Compare(marshal(t, a), marshal(t, b)) })
			}
		}
	}
	sortPairs(v)
	return v
}

func TestAValueWithNoNotationIsAnError(t *testing.T) {
	_, err := encodeRequest(1, "transact", &ovsdb.Operation{Row: ovsdb.Row{"n": math.NaN()}})
	assert.ErrorContains(t, err, "NaN")
}

func TestMalformedValuesAreErrors(t *testing.T) {
	for _, value := range []string{
		`null`, `{}`, `[]`, `["set"]`, `["set",1]`, `["uuid",1]`, `["bag",[]]`, `["set",[],1]`,
		`["map",[1]]`, `["map",[["k"]]]`, `["map",[[["set",[]],1]]]`,
	} {
		_, err := newDecoder([]byte(`[{"rows":[{"column":` + value + `}]}]`)).results()
		assert.Error(t, err, value)
	}
}

func TestMessagesAreFoundHoweverTheBytesArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		large := strings.Repeat("x", readBuffer+rapid.IntRange(-40, 40).Draw(t, "excess"))
		results := rapid.SliceOfN(rapid.OneOf(anyRow.AsAny(), anyValue, rapid.Just[any](large)), 1, 4).Draw(t, "results")
		var sent bytes.Buffer
		var want []message
		for i, result := range results {
			m := message{id: marshal(t, i), result: marshal(t, result), fault: []byte("null")}
			sent.Write(marshal(t, map[string]json.RawMessage{"id": m.id, "result": m.result, "error": m.fault}))
			sent.WriteString(rapid.SampledFrom([]string{"", " \r\n"}).Draw(t, "gap"))
			want = append(want, m)
		}
		split := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}).Draw(t, "split")
		r := newMessageReader(split(&sent))
		var got []message // compared at the end, when the buffer has been used again
		for range want {
			m, err := r.next()
			require.NoError(t, err)
			got = append(got, m)
		}
		require.Equal(t, want, got)
	})
}

func TestWhatIsNotAMessageIsAnError(t *testing.T) {
	for _, sent := range []string{"HTTP/1.1 400 {}", `[{}]`, `{"id":}`, `{"result":[1,]}`, `{"id":1`} {
		_, err := newMessageReader(strings.NewReader(sent)).next()
		assert.Error(t, err, sent)
	}
}

func TestALargeMessageIsCopiedOnlyTwice(t *testing.T) {
	sent := `{"result":"` + strings.Repeat("x", 16<<20) + `"}`
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := newMessageReader(strings.NewReader(sent)).next()
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, float64(after.TotalAlloc-before.TotalAlloc), 2.2*float64(len(sent)))
}
