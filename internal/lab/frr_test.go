package lab_test

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestFRRTakesCommandsOnLoopback(t *testing.T) {
	bgpd := lab.StartFRR(t, lab.FRROptions{Config: "router bgp 65000\n bgp router-id 192.0.2.1\n"})
	bgpd.Configure(t, "router bgp 65000\n no bgp network import-check\n address-family ipv4 unicast\n  network 10.1.0.0/24\n")
	var table struct {
		LocalAS int
		Routes  map[netip.Prefix][]struct{ Origin string }
	}
	bgpd.JSON(t, "show bgp ipv4 unicast json", &table)
	assert.Equal(t, "{65000 map[10.1.0.0/24:[{IGP}]]}", fmt.Sprint(table))

	assert.Contains(t, fatal(t, func(t testing.TB) { bgpd.Run(t, "show nonsense") }), "Unknown command")
	assert.Contains(t, fatal(t, func(t testing.TB) { bgpd.Configure(t, "nonsense") }), "Unknown command")
}

func TestFRRRefusesWhatCannotWork(t *testing.T) {
	lab.Tool(t, "bgpd")
	for want, opts := range map[string]lab.FRROptions{
		"neighbour ::1": {Config: "router bgp 65000\n neighbour ::1 remote-as 65000\n"},
		"without zebra": {Zebra: true},
	} {
		assert.Contains(t, fatal(t, func(t testing.TB) { lab.StartFRR(t, opts) }), want)
	}
}

// fatal returns the message with which f would end the test, or "".
func fatal(t *testing.T, f func(testing.TB)) string {
	r := &fatalRecorder{TB: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(r)
	}()
	<-done
	return r.message
}

type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}
