package overlap_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go4.org/netipx"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/overlap"
)

func Example() {
	var leaked overlap.Index[string]
	_ = leaked.Insert(netip.MustParsePrefix("10.0.1.0/24"), "blue")

	err := leaked.Insert(netip.MustParsePrefix("10.0.0.0/16"), "red")
	var collision *overlap.CollisionError[string]
	if errors.As(err, &collision) {
		fmt.Println("taken by", collision.With.Value, "at", collision.With.Range)
	}
	// Output: taken by blue at 10.0.1.0-10.0.1.255
}

// scan is the slow and obvious index: a sorted slice.
type scan []overlap.Entry[int]

func (s scan) find(r netipx.IPRange) (overlap.Entry[int], bool) {
	for _, e := range s {
		if e.Range.Overlaps(r) {
			return e, true
		}
	}
	return overlap.Entry[int]{}, false
}

// drawAddr varies a few bytes near an edge of an address space, or near the
// middle of an IPv6 address, so that intervals often touch.
func drawAddr(t *rapid.T, base netip.Addr) netip.Addr {
	b := base.AsSlice()
	b[len(b)-1] = rapid.Byte().Draw(t, "low")
	b[len(b)/2-1] ^= rapid.ByteRange(0, 3).Draw(t, "middle")
	a, _ := netip.AddrFromSlice(b)
	return a
}

var bases = rapid.Map(rapid.SampledFrom([]string{
	"0.0.0.0", "255.255.255.255", "::", "::ffff:0.0.0.0", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
}), netip.MustParseAddr)

func drawPrefix(t *rapid.T) netip.Prefix {
	a := drawAddr(t, bases.Draw(t, "base"))
	return netip.PrefixFrom(a, a.BitLen()-rapid.IntRange(0, a.BitLen()).Draw(t, "host bits"))
}

func drawRange(t *rapid.T) netipx.IPRange {
	base := bases.Draw(t, "base")
	a, b := drawAddr(t, base), drawAddr(t, base)
	if b.Less(a) {
		a, b = b, a
	}
	return netipx.IPRangeFrom(a, b)
}

func entries(x *overlap.Index[int]) scan {
	s := scan{}
	for r, v := range x.All() {
		s = append(s, overlap.Entry[int]{Range: r, Value: v})
	}
	return s
}

func TestAgreesWithLinearScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		index, model := new(overlap.Index[int]), scan{}
		clone, cloned := index.Clone(), scan{}
		next := 0
		inserted := func(t *rapid.T, r netipx.IPRange, err error) {
			if with, ok := model.find(r); ok {
				require.Equal(t, &overlap.CollisionError[int]{Range: r, With: with}, err)
				return
			}
			require.NoError(t, err)
			model = append(model, overlap.Entry[int]{Range: r, Value: next})
			slices.SortFunc(model, func(a, b overlap.Entry[int]) int { return a.Range.From().Compare(b.Range.From()) })
			next++
		}
		deleted := func(t *rapid.T, r netipx.IPRange, ok bool) {
			n := len(model)
			model = slices.DeleteFunc(model, func(e overlap.Entry[int]) bool { return e.Range == r })
			require.Equal(t, n != len(model), ok)
		}
		t.Repeat(map[string]func(*rapid.T){
			"insert":       func(t *rapid.T) { p := drawPrefix(t); inserted(t, netipx.RangeOfPrefix(p), index.Insert(p, next)) },
			"insert range": func(t *rapid.T) { r := drawRange(t); inserted(t, r, index.InsertRange(r, next)) },
			"delete":       func(t *rapid.T) { p := drawPrefix(t); deleted(t, netipx.RangeOfPrefix(p), index.Delete(p)) },
			"delete an entry": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				r := rapid.SampledFrom(model).Draw(t, "entry").Range
				deleted(t, r, index.DeleteRange(r))
			},
			"find": func(t *rapid.T) {
				p := drawPrefix(t)
				want, wantOK := model.find(netipx.RangeOfPrefix(p))
				got, ok := index.Find(p)
				require.Equal(t, wantOK, ok)
				require.Equal(t, want, got)
			},
			"clone": func(*rapid.T) { clone, cloned = index.Clone(), slices.Clone(model) },
			"": func(t *rapid.T) {
				require.Equal(t, model, entries(index))
				require.Equal(t, len(model), index.Len())
				require.Equal(t, cloned, entries(clone))
			},
		})
	})
}

func TestInvalidIntervals(t *testing.T) {
	var x overlap.Index[int]
	require.NoError(t, x.Insert(netip.MustParsePrefix("0.0.0.0/0"), 1))
	v4, v6 := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("::1")
	for _, r := range []netipx.IPRange{{}, netipx.IPRangeFrom(v4.Next(), v4), netipx.IPRangeFrom(v4, v6)} {
		require.ErrorIs(t, x.InsertRange(r, 2), overlap.ErrInvalid)
		_, found := x.FindRange(r)
		require.False(t, found)
		require.False(t, x.DeleteRange(r))
	}
	require.ErrorIs(t, x.Insert(netip.Prefix{}, 2), overlap.ErrInvalid)
	_, found := x.Find(netip.Prefix{})
	require.False(t, found)
}

func TestAllStopsEarly(t *testing.T) {
	var x overlap.Index[int]
	require.NoError(t, x.Insert(netip.MustParsePrefix("fd00::/8"), 6))
	require.NoError(t, x.Insert(netip.MustParsePrefix("10.0.0.0/8"), 4))
	for _, v := range x.All() {
		require.Equal(t, 4, v)
		break
	}
}

func TestQueriesDoNotAllocate(t *testing.T) {
	var x overlap.Index[int]
	for i := range 5000 {
		require.NoError(t, x.Insert(netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.0/24", i>>8, i&255)), i))
		require.NoError(t, x.Insert(netip.MustParsePrefix(fmt.Sprintf("fd00:%x::/64", i)), i))
	}
	for query, hit := range map[string]bool{"10.3.0.0/16": true, "9.0.0.0/8": false, "fd00:7::/32": true, "fd00:7:1::/64": false} {
		p := netip.MustParsePrefix(query)
		require.Zero(t, testing.AllocsPerRun(100, func() {
			_, byPrefix := x.Find(p)
			_, byRange := x.FindRange(netipx.RangeOfPrefix(p))
			if byPrefix != hit || byRange != hit {
				t.Errorf("%v: found %v and %v, want %v", p, byPrefix, byRange, hit)
			}
		}), query)
	}
}
