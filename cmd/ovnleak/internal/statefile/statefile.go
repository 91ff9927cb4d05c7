// Package statefile stores serve's copy of the ledger, so that it outlives a restart.
// docs/ledger.md describes the format.
package statefile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
)

const version = 1

// File is the state file of one BGP router.
type File struct{ Path, Router string }

type content struct {
	Version       int               `json:"version"`
	Router        string            `json:"router"`
	BGPRouterUUID string            `json:"router_uuid"`
	Confirmed     time.Time         `json:"confirmed"`
	Ledger        map[string]string `json:"ledger"`
}

// Load returns the copy in the file. The error for a file that does not exist
// matches [os.ErrNotExist].
func (f File) Load() (*engine.Kept, error) {
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, fmt.Errorf("reading the state file: %w", err)
	}
	var c content
	switch err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &c); {
	case err != nil:
		return nil, fmt.Errorf("%s is no state file (%w); name another, or delete it to start afresh", f.Path, err)
	case c.Version > version:
		return nil, fmt.Errorf("%s has version %d, and this release knows up to %d; use the release that wrote it", f.Path, c.Version, version)
	case c.Version != version || len(c.Ledger) == 0:
		return nil, fmt.Errorf("%s is no state file, since it has no version or no ledger; name another, or delete it to start afresh", f.Path)
	case c.Router != f.Router:
		return nil, fmt.Errorf("%s is the state file of BGP router %.255q, not %q; give each router a file of its own", f.Path, c.Router, f.Router)
	}
	return &engine.Kept{Copy: planner.Copy{Keys: nb.Map(c.Ledger), BGPRouterUUID: c.BGPRouterUUID}, Confirmed: c.Confirmed}, nil
}

// CheckWritable returns an error unless Save could replace the file now.
func (f File) CheckWritable() error {
	pending, err := renameio.TempFile(filepath.Dir(f.Path), f.Path)
	if err != nil {
		return fmt.Errorf("the state file cannot be written: %w; name one in a directory that exists and is writable", err)
	}
	return pending.Cleanup()
}

// SetAside saves a copy beside the file, under a name that says when it was last right.
func (f File) SetAside(kept engine.Kept) (path string, err error) {
	f.Path = fmt.Sprintf("%s.%s-%d", f.Path, kept.Confirmed.UTC().Format("20060102T150405Z"), kept.Count())
	return f.Path, f.Save(kept)
}

// Save replaces the file in one step, so that a crash leaves the old copy or the new.
func (f File) Save(kept engine.Kept) error {
	c := content{version, f.Router, kept.BGPRouterUUID, kept.Confirmed.UTC(), make(map[string]string, len(kept.Keys))}
	for _, pair := range kept.Keys {
		c.Ledger[pair.Key] = pair.Value
	}
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.Path, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(f.Path)))
}
