package lifecycle_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// script is the state of one transcript: a cloud, a host's records of it, and
// the host's managers.
type script struct {
	t          *testing.T
	db         outsider
	cloud      *ovnfake.Cloud
	advertised func(router string) []netip.Prefix
	settle     func() // waits for northd, if there is one

	subnets  map[string]leak.Subnet  // without gateways and siblings
	gateways map[string][]netip.Addr // by router

	identity managerIdentity // of the manager in use
	managers map[managerIdentity]*lifecycle.Manager
	writes   atomic.Int64 // by all the managers

	output []string // of the present paragraph
	failed bool     // a call in it returned an error
}

type managerIdentity struct{ router, owner string }

func newScript(t *testing.T, nb lifecycle.Transactor, advertised func(router string) []netip.Prefix) *script {
	return &script{
		t:          t,
		db:         outsider{t, nb},
		cloud:      ovnfake.NewCloud(t, nb),
		advertised: advertised,
		subnets:    map[string]leak.Subnet{},
		gateways:   map[string][]netip.Addr{},
		identity:   managerIdentity{router: mainRouter},
		managers:   map[managerIdentity]*lifecycle.Manager{},
	}
}

func (s *script) runLines(text string) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		verb, args := words[0], words[1:]
		known := s.host(verb, args) || s.build(verb, args) || s.tamper(verb, args) || s.observe(verb, args) || s.call(verb, args)
		require.True(s.t, known, "unknown command: %s", line)
		if strings.HasPrefix(verb, "delete-") && s.settle != nil {
			s.settle() // northd 25.03.0 can lose a route of a router that it sees deleted and made again at once
		}
	}
}

var (
	anyUUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	anyTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z`)
)

func (s *script) printf(format string, args ...any) {
	text := anyUUID.ReplaceAllString(fmt.Sprintf(format, args...), "<uuid>")
	s.output = append(s.output, anyTime.ReplaceAllString(text, "<time>"))
}

// printLines prints the lines, or instead when there are none.
func (s *script) printLines(lines []string, instead string) {
	if len(lines) == 0 {
		lines = []string{instead}
	}
	s.printf("%s", strings.Join(lines, "\n"))
}

// host runs the commands that change only the host.
func (s *script) host(verb string, args []string) bool {
	switch verb {
	case "include":
		text, err := os.ReadFile(filepath.Join(transcriptDir, "include", args[0]+".txt"))
		require.NoError(s.t, err)
		s.runLines(string(text))
	case "subnet":
		subnet := geneveSubnet(args[0], args[1], args[2], "")
		if len(args) > 3 {
			subnet.Router.ID = args[3]
		}
		s.subnets[subnet.ID] = subnet
	case "network-type":
		for id, subnet := range s.subnets {
			if subnet.Network.ID == args[0] {
				subnet.Network.Type = leak.NetworkType(args[1])
				s.subnets[id] = subnet
			}
		}
	case "known-gateway":
		s.noteGateways(args[0], args[1:])
	case "owner":
		s.identity.owner = args[0]
	case "manage":
		s.identity.router = args[0]
	case "restart":
		clear(s.managers)
	default:
		return false
	}
	return true
}

// subnet returns what the host knows of a subnet now.
func (s *script) subnet(id string) leak.Subnet {
	subnet, ok := s.subnets[id]
	require.True(s.t, ok, "no subnet %s", id)
	subnet.Router.Gateways = s.gateways[subnet.Router.ID]
	for _, sibling := range s.subnets {
		if sibling.Network.ID == subnet.Network.ID {
			subnet.Network.CIDRs = append(subnet.Network.CIDRs, sibling.CIDR)
		}
	}
	subnet.Network.CIDRs = lab.SortPrefixes(subnet.Network.CIDRs)
	return subnet
}

func (s *script) manager() *lifecycle.Manager {
	if s.managers[s.identity] == nil {
		m, err := lifecycle.New(countWrites(s.db.nb, &s.writes), lifecycle.Config{Router: s.identity.router, Owner: s.identity.owner})
		require.NoError(s.t, err)
		s.managers[s.identity] = m
	}
	return s.managers[s.identity]
}
