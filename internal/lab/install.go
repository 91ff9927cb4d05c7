package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// These mark the errors that skip a test. All others fail it.
var (
	errMissing    = errors.New("run `make test` to set it up")
	errNotAllowed = errors.New("tests with real packets need Linux, root (in a container, a privileged one) and /dev/net/tun")
)

// Tool returns the path of a program, such as one of OVN's or FRR's. If there is
// none it skips the test, or fails it when $CI is set.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := installed(t).tool(name)
	need(t, err)
	return path
}

func installed(t testing.TB) installation {
	t.Helper()
	in, err := locateOnce()
	need(t, err)
	return in
}

func need(t testing.TB, err error) {
	t.Helper()
	switch {
	case (errors.Is(err, errMissing) || errors.Is(err, errNotAllowed)) && os.Getenv("CI") == "":
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
}

// withoutDynamicRouting returns Debian bookworm's OVN, which scripts/setup-ovn.sh unpacks.
func withoutDynamicRouting(t testing.TB) installation {
	t.Helper()
	prefix := filepath.Join(filepath.Dir(cachePrefix()), "bookworm")
	if _, err := os.Stat(prefix); err != nil {
		need(t, fmt.Errorf("OVN 23.03 is not in %s: %w", prefix, errMissing))
	}
	in, err := inspect(prefix)
	if !errors.Is(err, errTooOld) {
		t.Fatalf("%s should hold an OVN older than 25.03, and gave: %v", prefix, err)
	}
	return in
}

var errTooOld = errors.New("is older than 25.03")

// installation is an OVN under a prefix such as /usr.
type installation struct {
	prefix  string
	version version
}

var locateOnce = sync.OnceValues(locate)

func locate() (installation, error) {
	if prefix := os.Getenv("OVN_PREFIX"); prefix != "" {
		in, err := inspect(prefix)
		if err != nil {
			return in, fmt.Errorf("OVN_PREFIX=%s: %w", prefix, err)
		}
		return in, nil
	}
	if northd, err := exec.LookPath("ovn-northd"); err == nil {
		if target, err := filepath.EvalSymlinks(northd); err == nil {
			northd = target // /bin may stand for /usr/bin
		}
		if in, err := inspect(filepath.Dir(filepath.Dir(northd))); err == nil {
			return in, nil
		}
	}
	if _, err := os.Stat(cachePrefix()); err != nil {
		return installation{}, fmt.Errorf("OVN 25.03 or later is not installed: %w", errMissing)
	}
	in, err := inspect(cachePrefix())
	if err != nil {
		return in, fmt.Errorf("%s is damaged; delete it and run `make test`: %w", cachePrefix(), err)
	}
	return in, nil
}

func inspect(prefix string) (installation, error) {
	// Each package's tests run in a different directory.
	if !filepath.IsAbs(prefix) {
		return installation{}, errors.New("it is not an absolute path")
	}
	in := installation{prefix: prefix}
	northd, err := in.tool("ovn-northd")
	if err != nil {
		return in, errors.New("it has no bin/ovn-northd")
	}
	out, err := exec.Command(northd, "--version").CombinedOutput()
	if err != nil {
		return in, fmt.Errorf("%s --version: %w: %s", northd, err, out)
	}
	if in.version, err = parseVersion(string(out)); err != nil {
		return in, err
	}
	if !in.version.hasDynamicRouting() {
		return in, fmt.Errorf("OVN %v %w", in.version, errTooOld)
	}
	_, err = os.Stat(in.schema(northbound))
	return in, err
}

// tool finds a program. OVN's own come only from the prefix, so that no test
// mixes two versions.
func (in installation) tool(name string) (string, error) {
	dirs := []string{filepath.Join(in.prefix, "bin"), filepath.Join(in.prefix, "sbin")}
	if !strings.HasPrefix(name, "ovn-") {
		dirs = slices.Concat(dirs,
			[]string{filepath.Join(cachePrefix(), "bin"), filepath.Join(filepath.Dir(cachePrefix()), "judges", "bin")},
			[]string{filepath.Join(filepath.Dir(cachePrefix()), "systemd", "bin")},
			filepath.SplitList(os.Getenv("PATH")),
			[]string{"/usr/sbin", "/usr/lib/frr", "/usr/libexec/frr"})
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: %w", name, errMissing)
}

func (in installation) schema(db database) string {
	return filepath.Join(in.prefix, "share", "ovn", "ovn-"+db.short+".ovsschema")
}

// cachePrefix is where scripts/setup-ovn.sh unpacks Debian's packages.
func cachePrefix() string {
	userCache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return filepath.Join(cmp.Or(os.Getenv("OVNLEAK_CACHE"), filepath.Join(userCache, "ovnleak")), "trixie")
}
