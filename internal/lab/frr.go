package lab

import (
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// FRROptions say what [StartFRR] starts.
type FRROptions struct {
	// Config is the text of bgpd.conf. A line that bgpd rejects fails the test.
	Config string

	// Namespace is where FRR runs. With none it runs beside the test, which
	// needs no privilege, and Config must name only loopback neighbours.
	Namespace *Namespace

	// Listen is where bgpd takes sessions; see [FreePort]. The zero value means
	// port 179 of every address in a namespace, and nowhere outside one. With
	// any other, bgpd gives the kernel no routes.
	Listen netip.AddrPort

	// Zebra joins bgpd to the routing tables of Namespace. Without it, only a
	// session over IPv6 carries both families.
	Zebra bool

	// BFD adds bfdd, which needs Zebra.
	BFD bool

	// VRFs are namespaces that FRR takes for VRFs, by name. They need Zebra, and
	// add mgmtd. A VRF's commands are not bgpd's: enter them with [FRR.Shell].
	VRFs map[string]*Namespace
}

// FRR is a running bgpd. Its methods are safe for concurrent use, and fail the
// test on any error.
type FRR struct{ box *sandbox }

// StartFRR starts FRR, and returns once it has read its configuration. It ends
// with the test; if that failed, the daemons' last words are printed.
func StartFRR(t testing.TB, opts FRROptions) *FRR {
	t.Helper()
	if opts.Namespace == nil && (opts.Zebra || opts.Listen.IsValid() && !opts.Listen.Addr().IsLoopback()) {
		t.Fatal("outside a namespace, FRR runs without zebra and listens only on loopback")
	}
	if opts.BFD && !opts.Zebra {
		t.Fatal("bgpd reaches bfdd only through zebra")
	}
	if len(opts.VRFs) > 0 && !opts.Zebra {
		t.Fatal("only zebra finds VRFs")
	}
	f := &FRR{newSandbox(t)}
	f.isolate(t, opts.Namespace, opts.VRFs)

	args := []string{"--skip_runas"}
	switch {
	case opts.Listen.IsValid():
		args = append(args, "--listenon", opts.Listen.Addr().String(), "--bgp_port", strconv.Itoa(int(opts.Listen.Port())))
	case opts.Namespace == nil:
		args = append(args, "--bgp_port", "0")
	}
	if opts.Zebra {
		zebraArgs := []string{"--user", "root", "--group", "root"}
		if len(opts.VRFs) > 0 {
			zebraArgs = append(zebraArgs, "--vrfwnetns")
			f.launch(t, "mgmtd", zebraArgs...)
			f.box.await(t, "mgmtd", listening(f.box.path("mgmtd.vty")))
		}
		f.start(t, "zebra", "", zebraArgs...)
		// Do not connect: a client that leaves this early costs zebra its connected routes.
		f.box.await(t, "zebra", func() error { _, err := os.Stat(f.box.path("zserv.api")); return err })
	} else {
		args = append(args, "--no_zebra", "--no_kernel", "--v6-with-v4-nexthop")
	}
	if opts.BFD {
		f.start(t, "bfdd", "", "--user", "root", "--group", "root")
		f.box.await(t, "bfdd", func() error { _, err := os.Stat(f.box.path("bfdd.vty")); return err })
	}
	f.start(t, "bgpd", opts.Config, args...)
	f.box.await(t, "bgpd", func() error { _, err := f.vty("show version"); return err })
	if rejected := rejectedLine.FindAllString(f.Log(t), -1); rejected != nil {
		t.Fatalf("bgpd rejects its configuration:\n%s", strings.Join(rejected, "\n"))
	}
	return f
}

var rejectedLine = regexp.MustCompile(`.* on config line .*`)

// isolate keeps the daemons out of the machine's folders, where FRR keeps state
// whatever it is told. It also gives them the group that zebra insists on, which
// a machine has only if FRR is installed, and likewise vtysh's rules for PAM.
func (f *FRR) isolate(t testing.TB, ns *Namespace, vrfs map[string]*Namespace) {
	t.Helper()
	groups := f.write(t, "group", "root:x:0:\nfrrvty:x:0:root\n")
	if err := os.Mkdir(f.box.path("pam.d"), 0o700); err != nil {
		t.Fatal(err)
	}
	pam := filepath.Dir(f.write(t, "pam.d/frr", "auth sufficient pam_rootok.so\naccount sufficient pam_permit.so\n"))
	enter := func() error {
		if ns != nil {
			if err := ns.enter(); err != nil {
				return err
			}
		}
		if err := confine(f.box.dir, groups, pam); err != nil || len(vrfs) == 0 {
			return err
		}
		return replaceRun(f.box.path("run"), vrfs)
	}
	switch err := <-elsewhere(enter, func() error { return nil }); {
	case err == nil:
		f.box.enter = enter
	case ns != nil:
		need(t, err)
	default: // a lone bgpd does without
		t.Cleanup(func() { f.removeLogBuffers(t) })
	}
}

// removeLogBuffers removes what a killed bgpd leaves where anyone may write.
func (f *FRR) removeLogBuffers(t testing.TB) {
	t.Helper()
	pid, err := os.ReadFile(f.box.path("bgpd.pid"))
	if err != nil {
		return // it never ran
	}
	if err := os.RemoveAll("/var/tmp/frr/bgpd." + strings.TrimSpace(string(pid))); err != nil {
		t.Error(err)
	}
}

func (f *FRR) start(t testing.TB, daemon, config string, args ...string) {
	t.Helper()
	f.launch(t, daemon, append(args, "--config_file", f.write(t, daemon+".conf", config))...)
}

func (f *FRR) launch(t testing.TB, daemon string, args ...string) {
	t.Helper()
	f.box.daemon(t, daemon, daemon, append(args,
		"--pid_file", f.box.path(daemon+".pid"),
		"--socket", f.box.path("zserv.api"),
		"--vty_socket", f.box.dir, "--vty_port", "0",
		"--log", "stdout", "--log-level", "debug")...)
}

func (f *FRR) write(t testing.TB, name, text string) (path string) {
	t.Helper()
	path = f.box.path(name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Run runs a command, such as "show bgp summary", and returns its output.
func (f *FRR) Run(t testing.TB, command string) string {
	t.Helper()
	return f.session(t, command)
}

// JSON runs a command that ends in "json", and decodes its output into v.
func (f *FRR) JSON(t testing.TB, command string, v any) {
	t.Helper()
	out := f.Run(t, command)
	if err := json.Unmarshal([]byte(out), v); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

// Configure enters the lines of text in configuration mode, as vtysh -f does.
func (f *FRR) Configure(t testing.TB, text string) {
	t.Helper()
	f.session(t, strings.Split("configure terminal\n"+text, "\n")...)
}

func (f *FRR) session(t testing.TB, commands ...string) string {
	t.Helper()
	out, err := f.vty(commands...)
	if err != nil {
		t.Fatalf("bgpd: %v", explain(f.box.alive, err))
	}
	return out
}

// Await calls ready until it returns nil. It fails the test with the last error
// if that takes a minute, or if FRR exits.
func (f *FRR) Await(t testing.TB, what string, ready func() error) {
	t.Helper()
	f.box.poll(t, what, 20*time.Millisecond, ready)
}

// Log returns what bgpd has logged, with what its "debug" lines ask for.
func (f *FRR) Log(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(f.box.path("bgpd.log"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// FreePort returns a TCP port of a loopback address that was free a moment ago.
func FreePort(t testing.TB, loopback netip.Addr) netip.AddrPort {
	t.Helper()
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return netip.MustParseAddrPort(l.Addr().String())
}
