package lab

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// packageDir is where the test binary started, whatever a test does later.
var packageDir, _ = os.Getwd()

// NeutronCloud returns the operations that fill an empty Northbound database
// with the cloud in testdata/neutron-cloud.
func NeutronCloud(t testing.TB) []ovsdb.Operation {
	t.Helper()
	var ops []ovsdb.Operation
	if err := json.Unmarshal(NeutronFile(t, "northbound.json"), &ops); err != nil {
		t.Fatalf("northbound.json: %v", err)
	}
	return ops
}

// NeutronFile returns a file of testdata/neutron-cloud, such as "subnets.json".
func NeutronFile(t testing.TB, name string) []byte {
	t.Helper()
	for dir := packageDir; ; dir = filepath.Dir(dir) {
		data, err := os.ReadFile(filepath.Join(dir, "testdata", "neutron-cloud", name))
		switch {
		case err == nil:
			return data
		case !os.IsNotExist(err):
			t.Fatal(err)
		case dir == filepath.Dir(dir):
			t.Fatalf("no testdata/neutron-cloud/%s in or above %s", name, packageDir)
		}
	}
}
