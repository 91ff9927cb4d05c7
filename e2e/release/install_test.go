package release_test

import (
	"flag"
	"net/netip"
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

const module = "github.com/ovnleak/ovnleak"

var (
	root, _ = filepath.Abs("../..")
	static  = flag.Bool("static", false, "build the archive's command as a release does, which compiles everything again")
)

// run runs a program in dir, with more in its environment, and returns its output.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %q: %s%s", program, args, out, &stderr)
	return string(out)
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

// requireItLeaks has an installed command leak a subnet of the Neutron cloud.
func requireItLeaks(t *testing.T, ovn *lab.OVN, command string) {
	cidr := netip.MustParsePrefix("10.1.0.0/24")
	dir, env := t.TempDir(), []string{"OVN_NB_DB=" + ovn.NB}
	require.NotContains(t, ovn.Advertised(t, router), cidr)
	run(t, dir, env, command, "settings", "set", "--advertise", "prefixes")
	run(t, dir, env, command, "subnet", "set", "--leak-routes", cidr.String())
	require.Contains(t, ovn.Advertised(t, router), cidr)
}

func TestGoModSuitsHosts(t *testing.T) {
	goMod := read(t, root, "go.mod")
	assert.Regexp(t, `(?m)^go 1\.25\.0$`, goMod, "a later version would force it on every host")
	assert.NotRegexp(t, `(?m)^(replace|exclude|toolchain)\b`, goMod)
}

// It follows the manual, as a user whose module is elsewhere.
func TestInstallFromAGitURL(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	steps := regexp.MustCompile("(?s)<!-- run: as a user -->\n```sh\n(.*?)```").FindStringSubmatch(read(t, root, "docs", "embedding.md"))
	require.NotNil(t, steps)

	// The user has a git configuration and a module cache of their own, which is
	// filled from this machine's. Trimmed paths let the build cache serve both.
	home, host := t.TempDir(), t.TempDir()
	repository, bin := filepath.Join(home, "ovnleak.git"), filepath.Join(home, "bin")
	goEnv := strings.Split(run(t, root, nil, "go", "env", "GOMODCACHE", "GOPROXY"), "\n")
	env := []string{
		"REPOSITORY=file://" + repository, "GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"), "GIT_ALLOW_PROTOCOL=file",
		"GOBIN=" + bin, "GOMODCACHE=" + filepath.Join(home, "mod"), "GOFLAGS=" + os.Getenv("GOFLAGS") + " -trimpath -modcacherw", "GOWORK=off",
		"GOPROXY=file://" + goEnv[0] + "/cache/download," + goEnv[1], "GOSUMDB=off",
	}
	git := func(args ...string) {
		run(t, root, env, lab.Tool(t, "git"), append([]string{"--git-dir", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init", "--bare", "--initial-branch=main")
	git("--work-tree", root, "add", "--all")
	git("--work-tree", root, "commit", "--message", "The checkout, as it is now")

	require.NoError(t, os.WriteFile(filepath.Join(host, "main.go"), []byte(read(t, root, "examples", "quickstart", "main.go")), 0o644))
	run(t, host, env, "go", "mod", "init", "example.com/host")
	run(t, host, env, lab.Tool(t, "bash"), "-ec", steps[1])
	assert.Contains(t, run(t, host, env, "go", "run", "."), "add route")
	requireItLeaks(t, ovn, filepath.Join(bin, "ovnleak"))
}

func TestArchive(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	dist, unpacked := t.TempDir(), t.TempDir()
	args := []string{"dist", "DIST=" + dist}
	if !*static {
		args = append(args, "DIST_ENV=")
	}
	run(t, root, nil, lab.Tool(t, "make"), args...)
	archives, err := filepath.Glob(filepath.Join(dist, "ovnleak-*.tar.gz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)
	run(t, dist, nil, lab.Tool(t, "sha256sum"), "--check", archives[0]+".sha256")
	run(t, unpacked, nil, lab.Tool(t, "tar"), "-xzf", archives[0], "--strip-components=1")

	assert.FileExists(t, filepath.Join(unpacked, "docs", "operating.md"))
	for _, daemon := range []string{"serve", "speaker", "evpn", "frr"} {
		assert.FileExists(t, filepath.Join(unpacked, "systemd", "ovnleak-"+daemon+".service"))
		assert.FileExists(t, filepath.Join(unpacked, "systemd", daemon+".env"))
	}
	run(t, unpacked, nil, lab.Tool(t, "promtool"), "check", "rules", filepath.Join("monitoring", "alerts.yaml"))
	requireItLeaks(t, ovn, filepath.Join(unpacked, "ovnleak"))
}
