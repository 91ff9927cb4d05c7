package main

import (
	"crypto/tls"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// parse takes a command line and the environment as far as a command does before it runs.
func parse(t *testing.T, line string) (*app, *cobra.Command) {
	t.Helper()
	a := &app{stdout: io.Discard, stderr: io.Discard}
	cmd, rest, err := newRootCommand(a).Find(strings.Fields(line))
	require.NoError(t, err)
	require.NoError(t, cmd.ParseFlags(rest))
	require.NoError(t, a.readEnvironment(cmd))
	require.NoError(t, cmd.ValidateFlagGroups())
	return a, cmd
}

func TestNoVariableHasTwoMeanings(t *testing.T) {
	meanings := map[string]string{}
	for _, cmd := range ourCommands() {
		require.NoError(t, cmd.ParseFlags(nil))
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			for _, prefix := range []string{"ovnleak", cmd.CommandPath()} {
				variable, meaning := variableName(prefix, flag.Name), prefix+" --"+flag.Name
				if earlier, seen := meanings[variable]; seen {
					assert.Equal(t, earlier, meaning, variable)
				}
				meanings[variable] = meaning
			}
			if _, isList := flag.Value.(pflag.SliceValue); isList {
				assert.Contains(t, flag.Usage, "repeatable", "or the variable of --%s takes one value", flag.Name)
			}
		})
	}
}

func TestRepeatableFlagsAndSwitchesFromTheEnvironment(t *testing.T) {
	t.Setenv("OVNLEAK_GATEWAY_NETWORK", `public "two words"`)
	t.Setenv("OVNLEAK_LEAKS", "false")
	t.Setenv("OVNLEAK_FLOATING_IPS", "false")
	t.Setenv("OVNLEAK_HOLD_BACK_SNAT", "true")
	t.Setenv("OVNLEAK_SPEAKER_ROUTES_HOLD_BACK_SNAT", "false")
	networks := func(cmd *cobra.Command) []string {
		return cmd.Flag("gateway-network").Value.(pflag.SliceValue).GetSlice()
	}
	_, cmd := parse(t, "speaker routes")
	assert.Equal(t, []string{"public", "two words"}, networks(cmd))
	assert.True(t, cmd.Flags().Changed("floating-ips"), "false turns off what is on by default")
	assert.False(t, cmd.Flags().Changed("hold-back-snat"))
	_, cmd = parse(t, "speaker routes --gateway-network other")
	assert.Equal(t, []string{"other"}, networks(cmd))
	_, cmd = parse(t, "speaker routes --leaks")
	assert.Empty(t, networks(cmd))

	t.Setenv("OVNLEAK_LOCAL_AS", "65000")
	_, cmd = parse(t, "frr --watch")
	assert.False(t, cmd.Flags().Changed("local-as"))
}

func TestNbctlOptions(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"":                                       {},
		"--wait sb -t 5 --dry-run -vinfo - ''":   {},
		"--db=tcp:a:1 --db tcp:b:1 -- --db=c":    {"nb": "tcp:b:1"},
		`-p 'a key' -cc=1 -C "it's" --ssl-se=n`:  {"private-key": "a key", "certificate": "c=1", "ca-cert": "it's", "ssl-server-name": "n"},
		`--priv a\ é --no-leader-only --no-wait`: {"private-key": "a é", "no-leader-only": "true"},
		"--no-leader-only\n--leader-only":        {"no-leader-only": "false"},
	} {
		got, err := parseNbctlOptions(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"--db", "-p", "--db='a", `--db=a\`} {
		_, err := parseNbctlOptions(text)
		assert.Error(t, err, text)
	}
}

func TestTheServerNameIsSent(t *testing.T) {
	theirs, ours := lab.PKI(t)
	asked := make(chan string, 1)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		asked <- hello.ServerName
		cert, err := tls.LoadX509KeyPair(theirs.Certificate, theirs.PrivateKey)
		return &cert, err
	}})
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
	}()
	t.Setenv(nbctlVariable, shellLine([]string{"-p", ours.PrivateKey, "-c", ours.Certificate, "-C", theirs.Issuer}))
	var stderr strings.Builder
	run(t.Context(), []string{"subnet", "list", "--nb", "ssl:" + listener.Addr().String(), "--ssl-server-name", "nb.example"}, nil, io.Discard, &stderr)
	require.Contains(t, stderr.String(), "the server hung up", "the handshake succeeds, though the certificate has another name")
	assert.Equal(t, "nb.example", <-asked)
}
