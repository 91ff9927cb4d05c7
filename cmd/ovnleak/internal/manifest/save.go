package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/ovnleak/ovnleak/leak"
)

// Save writes an export to path in one step, so that a reader or a crash finds either
// the old file or the new one. An existing file keeps its permissions, and a symbolic
// link to one is followed.
//
// An export that did not come from a ledger replaces no file that has content, since
// that may be the only record of the leaks.
func Save(path string, export []byte, fromLedger bool) error {
	switch old, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !old.Mode().IsRegular(): // Renaming would replace a device, and not write to it.
		return bad(0, "name a file, or leave out --output to print the export", "%s is not a regular file", path)
	case old.Size() > 0 && !fromLedger:
		return &leak.Error{
			Cause:   errNoLedger,
			Problem: fmt.Sprintf("the database has no ledger, so %s stays as it is", path),
			Remedy:  "if the database was emptied, apply that file; if you mean to start afresh, delete it",
		}
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	if err := renameio.WriteFile(path, export, 0o666, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
