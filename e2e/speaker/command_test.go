package speaker_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
)

// scrape returns the metrics that are served in a namespace.
func scrape(ns *lab.Namespace, address string) (string, error) {
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = ns.Do(func() error { conn, err = net.Dial(network, address); return err })
		return conn, err
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	reply, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}

func TestBothCommandsTakeAnUnnumberedPeerAndNameIt(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "ovnleak")
	out, err := exec.Command("go", "build", "-C", "../..", "-o", binary, "./cmd/ovnleak").CombinedOutput()
	require.NoError(t, err, "%s", out)
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	ovn.SBCtl(t, "chassis-add", "c1", "geneve", "192.0.2.1")
	ovn.NBCtl(t, strings.Fields(`--wait=sb lr-add edge -- lrp-add edge gw 02:00:00:00:00:01 198.51.100.1/24 -- lrp-set-gateway-chassis gw c1
		-- ls-add outside -- lsp-add outside to-gw -- lsp-set-type to-gw router -- lsp-set-options to-gw router-port=gw
		-- lr-nat-add edge snat 198.51.100.10 10.0.0.0/24
		-- set Logical_Router edge options:dynamic-routing=true options:dynamic-routing-redistribute=nat`)...)
	ovn.SBCtl(t, "lsp-bind", "cr-gw", "c1")

	const metrics = "127.0.0.1:9697"
	for name, c := range map[string]struct{ flags, show, route string }{
		"speaker": {"--nb " + ovn.NB + " --gateway-network public", "show bgp ipv4 unicast detail-routes", "172.20.1.0/24"},
		"evpn": {
			"--sb " + ovn.SB + " --router edge --chassis c1 --vni 100 --vtep 192.0.2.1 --router-mac 02:00:00:00:00:11 --ready-interface lo",
			"show bgp l2vpn evpn route detail", "[198.51.100.10]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, leaf := lab.NewNamespace(t), newLeaf(t)
			leaf.AddAddress(t, "provider", "203.0.113.254/24")
			f := startUnnumberedFRR(t, leaf, "")
			host.Daemon(t, name, binary, strings.Fields(name+" run "+c.flags+
				" --local-as 65001 --router-id 192.0.2.254 --peer interface=uplink,as=65000 --community 65001:7 --med 50 --metrics "+metrics)...)
			awaitState := func(line string) {
				f.Await(t, line, func() error {
					text, err := scrape(host, metrics)
					return speakertest.Unless(strings.Contains(text, "ovnleak_bgp_peer_established"+line), "%v\n%s", err, text)
				})
			}
			awaitState(`{peer="uplink",state="idle"} 0`)
			host.Connect(t, "uplink", leaf, "swp1")
			awaitState(`{peer="uplink",state="established"} 1`)
			f.Await(t, "the route", func() error {
				shown := f.Run(t, c.show)
				has := func(text string) bool { return strings.Contains(shown, text) }
				return speakertest.Unless(has(c.route) && has("metric 50, valid") && has("Community: 65001:7\n"), "it has\n%s", shown)
			})
		})
	}
}
