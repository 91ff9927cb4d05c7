package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

var daemons = []string{"serve", "speaker", "evpn", "frr"}

func shipped(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", "systemd", name))
	require.NoError(t, err)
	return string(text)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	installed := strings.NewReplacer("/usr/local/bin/ovnleak", self, "/bin/kill", self) // verify wants the programs to exist

	// The threshold is the greatest exposure that passes, of 100.
	check := func(daemon, dropIn, threshold string) {
		t.Run(daemon+" "+dropIn, func(t *testing.T) {
			dir, unit := t.TempDir(), "ovnleak-"+daemon+".service"
			files := map[string]string{unit: installed.Replace(shipped(t, unit)), "sysinit.target": "[Unit]\n"}
			if dropIn != "" {
				files[filepath.Join(unit+".d", dropIn)] = shipped(t, dropIn)
			}
			require.NoError(t, os.Mkdir(filepath.Join(dir, unit+".d"), 0o755))
			for name, text := range files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
			}
			analyze := func(args ...string) string {
				cmd := exec.CommandContext(t.Context(), lab.Tool(t, "systemd-analyze"), append(args, filepath.Join(dir, unit))...)
				cmd.Env = append(os.Environ(), "SYSTEMD_UNIT_PATH="+dir)
				out, err := cmd.CombinedOutput()
				require.NoError(t, err, "%s", out)
				return string(out)
			}
			assert.Empty(t, analyze("verify"), "a misspelt setting is only a warning")
			report := analyze("security", "--offline=true", "--threshold="+threshold)
			assert.Equal(t, dropIn != "", strings.Contains(report, "Service runs as root"), report)
			t.Log(regexp.MustCompile(`Overall exposure.*`).FindString(report))
		})
	}
	for _, daemon := range daemons {
		check(daemon, "", "20")
		check(daemon, "local-socket.conf", "30")
	}
	check("evpn", "evpn-dataplane.conf", "30")
}

func TestEnvironmentFilesSuitTheirUnits(t *testing.T) {
	for _, daemon := range daemons {
		t.Run(daemon, func(t *testing.T) {
			unit := shipped(t, "ovnleak-"+daemon+".service")
			require.Contains(t, unit, "EnvironmentFile=/etc/ovnleak/"+daemon+".env\n")
			settings := regexp.MustCompile(`(?m)^#?(OVNLEAK_\w+)="?(.*?)"?$`).FindAllStringSubmatch(shipped(t, daemon+".env"), -1)
			require.NotEmpty(t, settings)
			for _, setting := range settings {
				t.Setenv(setting[1], setting[2])
			}
			a, _ := parse(t, regexp.MustCompile(`ExecStart=\S+ (.*)`).FindStringSubmatch(unit)[1])
			for _, setting := range settings {
				assert.Contains(t, strings.Join(a.fromEnvironment, " ")+" ", "$"+setting[1]+" ")
			}
		})
	}
}
