package ledger_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

func FuzzLeak(f *testing.F) {
	f.Add(storedLeak)
	f.Add(`{"later":[1,{"a":null}],"OWNER":"x",` + storedLeak[1:])
	f.Fuzz(func(t *testing.T, text string) {
		rewritten := ledger.EncodeRecord(ledger.Record{Leak: aLeak, SwitchUUID: switchUUID}, text)
		requireLeak(t, aLeak, switchUUID, rewritten)
		requireUnknownFieldsKept(t, text, rewritten, storedLeak)

		r, err := ledger.DecodeRecord("s", text)
		l, pin := r.Leak, r.SwitchUUID
		if err != nil {
			require.NotErrorIs(t, err, leak.ErrInvalid)
			require.Zero(t, r)
			return
		}
		require.NoError(t, l.Subnet().Validate())
		once := ledger.EncodeRecord(ledger.Record{Leak: l, SwitchUUID: pin}, text)
		requireLeak(t, l, pin, once)
		require.Equal(t, once, ledger.EncodeRecord(ledger.Record{Leak: l, SwitchUUID: pin}, once))
	})
}

func requireLeak(t *testing.T, want leak.Leak, wantPin, text string) {
	t.Helper()
	got, err := ledger.DecodeRecord("s", text)
	require.NoError(t, err, text)
	require.Equal(t, want, got.Leak, text)
	require.Equal(t, wantPin, got.SwitchUUID, text)
}

func FuzzSettings(f *testing.F) {
	f.Add(storedSettings)
	f.Add(`{"later":1e400,"Providers":{"q":null},"reserved":[]}`)
	f.Fuzz(func(t *testing.T, text string) {
		rewritten := ledger.EncodeSettings(settings, text)
		requireSettings(t, settings, rewritten)
		requireUnknownFieldsKept(t, text, rewritten, storedSettings)

		s, err := ledger.DecodeSettings(text)
		if err != nil {
			require.NotErrorIs(t, err, leak.ErrInvalid)
			require.Zero(t, s)
			return
		}
		require.NoError(t, s.Validate())
		once := ledger.EncodeSettings(s, text)
		requireSettings(t, s, once)
		require.Equal(t, once, ledger.EncodeSettings(s, once))
	})
}

func requireSettings(t *testing.T, want leak.Settings, text string) {
	t.Helper()
	got, err := ledger.DecodeSettings(text)
	require.NoError(t, err, text)
	require.Equal(t, want, got, text)
}

func FuzzAdded(f *testing.F) {
	f.Add(storedAdded)
	f.Add(`{"p":{"later":true},"q":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		candidates := []map[string]ledger.PortAdditions{added}
		if decoded, err := ledger.DecodeAdded(text); err == nil {
			candidates = append(candidates, decoded)
		}
		for _, want := range candidates {
			got, err := ledger.DecodeAdded(ledger.EncodeAdded(want, text))
			require.NoError(t, err)
			require.True(t, maps.EqualFunc(want, got, ledger.PortAdditions.Equal), "wrote %v, read %v", want, got)
		}
	})
}

// requireUnknownFieldsKept checks that after has the fields of before that known lacks.
func requireUnknownFieldsKept(t *testing.T, before, after, known string) {
	t.Helper()
	ours, kept := slices.Collect(maps.Keys(fields(known))), fields(after)
	for name, value := range fields(before) {
		if !slices.ContainsFunc(ours, func(our string) bool { return strings.EqualFold(our, name) }) {
			require.Contains(t, kept, name)
			require.Equal(t, value, kept[name], "field %q", name)
		}
	}
}

// fields returns the members of a JSON object, with numbers as they were
// written, or nil for any other text.
func fields(text string) (object map[string]any) {
	d := json.NewDecoder(strings.NewReader(text))
	if d.UseNumber(); !json.Valid([]byte(text)) || d.Decode(&object) != nil {
		return nil
	}
	return object
}
