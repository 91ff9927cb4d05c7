package bench

import (
	"flag"
	"log"
	"os"
	"testing"
	"time"

	"github.com/ovnleak/ovnleak/leak"
)

var (
	networks  = flag.Int("networks", 5000, "networks in the targets' cloud, at least 200; every other size scales with it")
	window    = flag.Duration("window", 8*time.Second, "how long a rate is measured for")
	idle      = flag.Duration("idle", 35*time.Second, "how long an idle daemon is watched; longer than any interval at which it might poll")
	prebuilt  = flag.String("ovnleak", "", "absolute path of the command to measure (default: built from this checkout)")
	cache     = flag.String("cache", "", "existing directory that keeps the loaded clouds between runs (default: only for this run)")
	advertise = leak.Prefixes
)

// scratch is a directory that lasts for the whole run.
var scratch string

func TestMain(m *testing.M) {
	if report := os.Getenv(launcherVariable); report != "" {
		os.Exit(launch(report, os.Args[1:]))
	}
	flag.TextVar(&advertise, "advertise", advertise, "advertise mode of the targets' cloud")
	var err error
	if scratch, err = os.MkdirTemp("", "bench"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}
