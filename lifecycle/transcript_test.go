package lifecycle_test

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovnfake"
)

var updateTranscripts = flag.Bool("update", false, "rewrite the transcripts with what the fake gives")

// transcriptDir holds the transcripts, and a README on their commands.
const transcriptDir = "testdata/transcripts"

func TestTranscriptsOnFake(t *testing.T) {
	for _, pattern := range []string{"*.txt", "fake/*.txt"} {
		eachTranscript(t, pattern, func(t *testing.T, path, want string) {
			db := ovnfake.New()
			got := newScript(t, db, db.Routes).play(want)
			if *updateTranscripts {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
			} else if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-want +got); if the change is right, run with -update:\n%s", path, diff)
			}
		})
	}
}

func TestTranscriptsOnOVN(t *testing.T) {
	if *updateTranscripts {
		t.Skip("the fake is rewriting the transcripts")
	}
	eachTranscript(t, "*.txt", func(t *testing.T, path, want string) {
		ovn := lab.Start(t, lab.Options{})
		nb := ovn.Client(t)
		s := newScript(t, nb, func(router string) []netip.Prefix {
			return advertisedByOVN(t, ovn, outsider{t, nb}, router)
		})
		s.settle = func() { ovn.Sync(t) }
		if diff := cmp.Diff(want, s.play(want)); diff != "" {
			t.Errorf("%s on OVN %s (-want +got):\n%s", path, ovn.Version, diff)
		}
	})
}

func eachTranscript(t *testing.T, pattern string, test func(t *testing.T, path, text string)) {
	paths, err := filepath.Glob(filepath.Join(transcriptDir, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			test(t, path, string(text))
		})
	}
}

// linkNumber is a discard-only address, which no transcript uses.
var linkNumber = netip.MustParsePrefix("100:0:0:1::1/128")

// advertisedByOVN returns the routes that a router advertises once northd has
// caught up. An OVN that advertises no hosts through an unnumbered link gets
// its links numbered meanwhile.
func advertisedByOVN(t *testing.T, ovn *lab.OVN, db outsider, router string) []netip.Prefix {
	artefacts := []netip.Prefix{linkNumber}
	if links := db.markedRows(wire.RouterPort); len(links) > 0 && !ovn.AdvertisesHosts() {
		for _, r := range db.rows(wire.Router) {
			snat := slices.DeleteFunc(db.members(r, "nat", wire.NAT), func(nat wire.Row) bool { return nat.String("type") != "snat" })
			require.LessOrEqual(t, len(snat), 1, "northd never converges with a numbered link and several SNAT rows on %s", r.String("name"))
		}
		// These releases count NAT addresses among the hosts of a numbered link.
		for _, nat := range db.rows(wire.NAT) {
			artefacts = append(artefacts, wire.ParsePrefixes(nat.Strings("external_ip"))...)
		}
		for _, link := range links {
			db.update(wire.RouterPort, link.UUID(), ovsdb.Row{"networks": wire.Set(linkNumber.String())})
			defer db.update(wire.RouterPort, link.UUID(), ovsdb.Row{"networks": wire.Set(link.Strings("networks")...)})
		}
	}
	return slices.DeleteFunc(ovn.Advertised(t, router), func(p netip.Prefix) bool { return slices.Contains(artefacts, p) })
}

// play runs a transcript, and returns it with the outputs that it got.
//
// A transcript is paragraphs of comments and commands. What follows a line of
// "----" is the paragraph's output. A paragraph without that line is set-up,
// and must succeed.
func (s *script) play(transcript string) string {
	paragraphs := strings.Split(strings.TrimSpace(transcript), "\n\n")
	for i, paragraph := range paragraphs {
		commands, _, recorded := strings.Cut(paragraph, "\n----")
		s.output, s.failed = nil, false
		s.runLines(commands)
		if !recorded {
			require.False(s.t, s.failed, "set-up failed:\n%s\n%s", commands, strings.Join(s.output, "\n"))
			continue
		}
		if len(s.output) == 0 {
			s.printf("ok")
		}
		paragraphs[i] = fmt.Sprintf("%s\n----\n%s", commands, strings.Join(s.output, "\n"))
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}
