package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// patience is how long a script waits for what must happen. The slowest such
// thing is a relay, which takes 30 seconds to admit that it has lost its source.
const patience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ovnleak": main}) }

// TestScripts runs each of testdata/script on a real OVN of its own, loaded
// with testdata/neutron-cloud. testdata/script/README.md lists what a script
// can use.
func TestScripts(t *testing.T) {
	advertisesHosts := lab.Start(t, lab.Options{NoNorthd: true}).AdvertisesHosts()
	cmds := map[string]func(*testscript.TestScript, bool, []string){
		"eventually": eventually, "exits": exits, "paste": paste, "freeport": freeport,
		"snapshot": snapshot, "unchanged": unchanged, "tools": tools, "leaf": startLeaf,
	}
	for name, q := range queries {
		cmds[name] = q.command
	}
	testscript.Run(t, testscript.Params{
		Dir:   filepath.Join("testdata", "script"),
		Setup: setUpCloud,
		Cmds:  cmds,
		Condition: func(name string) (bool, error) {
			if name != "hosts" {
				return false, errors.New("unknown condition")
			}
			return advertisesHosts, nil
		},
	})
}

// cloud is one script's OVN.
type cloud struct {
	t testing.TB
	*lab.OVN
	snapshot map[string]string
	leaf     *lab.FRR
}

type cloudKey struct{}

func cloudOf(ts *testscript.TestScript) *cloud { return ts.Value(cloudKey{}).(*cloud) }

// hostsRows has what these scripts start from, in place of Neutron's rows.
var hostsRows = map[string]func() []ovsdb.Operation{"on-ovn-kubernetes": lab.OVNKubernetes, "on-kube-ovn": lab.KubeOVN, "on-incus": lab.Incus}

func setUpCloud(env *testscript.Env) error {
	t := env.T().(testing.TB)
	load := lab.NeutronCloud(t)
	if rows, isHosts := hostsRows[path.Base(t.Name())]; isHosts {
		load = rows()
	}
	c := &cloud{t: t, OVN: lab.Start(t, lab.Options{Load: load})}
	env.Values[cloudKey{}] = c
	env.Setenv("OVN_NB_DB", c.NB)
	env.Setenv("OVN_RUNDIR", env.WorkDir) // so that no script dials this machine's own OVN
	env.Setenv("NB", c.NB)
	env.Setenv("SB", c.SB)
	env.Setenv("SB_CTL", filepath.Join(c.Dir, "sb.ctl"))
	env.Setenv("NORTHD_CTL", filepath.Join(c.Dir, "northd.ctl"))
	env.Setenv("GORACE", "atexit_sleep_ms=0") // or each run of ovnleak takes a second more

	for kind, prefix := range map[string]string{"subnets": "", "networks": "net_", "routers": "router_"} {
		var listing map[string][]struct{ ID, Name string }
		if err := json.Unmarshal(lab.NeutronFile(t, kind+".json"), &listing); err != nil {
			return err
		}
		for _, item := range listing[kind] {
			env.Setenv(prefix+strings.ReplaceAll(item.Name, "-", "_"), item.ID)
		}
	}
	return nil
}

// query is a script command that prints something, and can be run again.
type query func(ts *testscript.TestScript, args []string) (string, error)

var queries = map[string]query{
	"nbctl": func(ts *testscript.TestScript, args []string) (string, error) {
		c := cloudOf(ts)
		return output(ts, lab.Tool(c.t, "ovn-nbctl"), append([]string{"--db=" + c.NB}, args...)...)
	},
	"sbctl": func(ts *testscript.TestScript, args []string) (string, error) {
		c := cloudOf(ts)
		return output(ts, lab.Tool(c.t, "ovn-sbctl"), append([]string{"--db=" + c.SB}, args...)...)
	},
	"advertised": advertised,
	"http":       request,
	"learned":    learned,
}

func (q query) command(ts *testscript.TestScript, neg bool, args []string) {
	out, err := q(ts, args)
	fmt.Fprint(ts.Stdout(), out)
	if neg && err == nil {
		ts.Fatalf("unexpected success")
	} else if !neg {
		ts.Check(err)
	}
}

func output(ts *testscript.TestScript, program string, args ...string) (string, error) {
	err := ts.Exec(program, args...)
	return ts.ReadFile("stdout"), err
}

func advertised(ts *testscript.TestScript, args []string) (string, error) {
	c := cloudOf(ts)
	var b strings.Builder
	for _, p := range c.Advertised(c.t, cmp.Or(strings.Join(args, " "), lifecycle.DefaultRouter)) {
		fmt.Fprintln(&b, p)
	}
	return b.String(), nil
}

func request(ts *testscript.TestScript, args []string) (string, error) {
	flags := pflag.NewFlagSet("http", pflag.ContinueOnError)
	headers := flags.StringArrayP("header", "H", nil, "")
	body := flags.StringP("data", "d", "", "")
	if err := flags.Parse(args); err != nil || flags.NArg() != 2 {
		ts.Fatalf("usage: http [-H 'NAME: VALUE']... [-d BODY|@FILE] METHOD URL")
	}
	if file, ok := strings.CutPrefix(*body, "@"); ok {
		*body = ts.ReadFile(file)
	}
	req, err := http.NewRequest(flags.Arg(0), flags.Arg(1), strings.NewReader(*body))
	ts.Check(err)
	for _, header := range *headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Add(name, strings.TrimSpace(value))
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return resp.Status + "\n" + string(reply), err
}

func eventually(ts *testscript.TestScript, neg bool, args []string) {
	absent := len(args) > 0 && args[0] == "!"
	if absent {
		args = args[1:]
	}
	if neg || len(args) < 2 {
		ts.Fatalf("usage: eventually [!] PATTERN COMMAND [ARG...]")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	q, ok := queries[args[1]]
	if !ok {
		q = func(ts *testscript.TestScript, rest []string) (string, error) { return output(ts, args[1], rest...) }
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		out, err := q(ts, args[2:])
		if err == nil && pattern.MatchString(out) != absent {
			fmt.Fprint(ts.Stdout(), out)
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("still not so after %v; the last error was %v, and the last output:\n%s", patience, err, out)
		}
	}
}

func exits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM [ARG...]")
	}
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

var suggestion = regexp.MustCompile(`(?m)^  (ovnleak .*)$`)

func paste(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) > 0 {
		ts.Fatalf("usage: paste")
	}
	found := suggestion.FindAllStringSubmatch(ts.ReadFile("stderr"), -1)
	if len(found) != 1 {
		ts.Fatalf("stderr suggests %d commands, want 1", len(found))
	}
	ts.Check(ts.Exec("sh", "-c", found[0][1]))
}

func freeport(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 1 {
		ts.Fatalf("usage: freeport VARIABLE")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Setenv(args[0], strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	ts.Check(listener.Close())
}

func (c *cloud) dump() map[string]string {
	nb := c.Client(c.t)
	defer nb.Close()
	return lab.Dump(c.t, nb)
}

func snapshot(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) > 0 {
		ts.Fatalf("usage: snapshot")
	}
	c := cloudOf(ts)
	c.snapshot = c.dump()
}

func unchanged(ts *testscript.TestScript, neg bool, args []string) {
	c := cloudOf(ts)
	if c.snapshot == nil || len(args) > 0 {
		ts.Fatalf("usage: [!] unchanged, after snapshot")
	}
	if now := c.dump(); maps.Equal(c.snapshot, now) == neg {
		ts.Fatalf("the Northbound database (-snapshot +now):\n%s", cmp.Or(gocmp.Diff(c.snapshot, now), "has not changed"))
	}
}

func tools(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) == 0 {
		ts.Fatalf("usage: tools PROGRAM...")
	}
	for _, name := range args {
		dir := filepath.Dir(lab.Tool(cloudOf(ts).t, name))
		ts.Setenv("PATH", ts.Getenv("PATH")+string(os.PathListSeparator)+dir)
	}
}
