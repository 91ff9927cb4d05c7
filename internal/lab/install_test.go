package lab

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// install makes prefix look like an installed OVN, and returns it.
func install(t *testing.T, prefix, version string) string {
	t.Helper()
	for path, content := range map[string]string{
		"bin/ovn-northd":             "#!/bin/sh\necho ovn-northd " + version + "\n",
		"share/ovn/ovn-nb.ovsschema": "{}",
	} {
		path = filepath.Join(prefix, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	}
	return prefix
}

func TestLocatePrefersThePrefixThenTheSystemThenTheCache(t *testing.T) {
	system := t.TempDir()
	t.Setenv("OVN_PREFIX", "")
	t.Setenv("OVNLEAK_CACHE", t.TempDir())
	t.Setenv("PATH", filepath.Join(system, "bin"))
	located := func() string {
		in, err := locate()
		require.NoError(t, err)
		return in.version.String()
	}

	install(t, system, "23.03.1")
	_, err := locate()
	require.ErrorIs(t, err, errMissing)

	install(t, cachePrefix(), "25.03.0")
	assert.Equal(t, "25.03.0", located())
	install(t, system, "25.09.1")
	assert.Equal(t, "25.09.1", located())
	t.Setenv("OVN_PREFIX", install(t, t.TempDir(), "26.03.2"))
	assert.Equal(t, "26.03.2", located())
}

func TestAWrongPrefixIsAFailureNotASkip(t *testing.T) {
	for prefix, want := range map[string]string{
		t.TempDir():                        "no bin/ovn-northd",
		install(t, t.TempDir(), "24.09.3"): "older than 25.03",
		install(t, t.TempDir(), "unknown"): "not ovn-northd's version",
		"ovn":                              "not an absolute path",
	} {
		t.Setenv("OVN_PREFIX", prefix)
		_, err := locate()
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, errMissing)
	}
}

func TestWhichVersionsAdvertiseHosts(t *testing.T) {
	for text, want := range map[string]bool{"24.09.3": false, "25.03.0": false, "25.03.1": false, "25.03.2": true, "25.09.0": true} {
		v, err := parseVersion("ovn-northd " + text + "\nOpen vSwitch Library 3.5.0\n")
		require.NoError(t, err)
		assert.Equal(t, want, v.advertisesHosts(), text)
	}
}
