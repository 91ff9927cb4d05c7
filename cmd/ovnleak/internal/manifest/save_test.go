package manifest

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

func oldBackup(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "leaks.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func contentOf(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestSaveLeavesAReaderTheWholeOldFile(t *testing.T) {
	path := oldBackup(t, "old")
	reader, err := os.Open(path)
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, Save(path, []byte("new"), true))
	seen, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "old", string(seen))
	assert.Equal(t, "new", contentOf(t, path))
	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, files, 1, "no temporary file is left")
}

func TestSaveKeepsPermissionsAndFollowsALink(t *testing.T) {
	path := oldBackup(t, "old")
	require.NoError(t, os.Chmod(path, 0o660))
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(path, link))

	require.NoError(t, Save(link, []byte("new"), true))
	assert.Equal(t, "new", contentOf(t, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o660), info.Mode())
}

func TestSaveWithoutALedgerReplacesOnlyAnEmptyFile(t *testing.T) {
	path := oldBackup(t, "old")
	assert.ErrorIs(t, Save(path, []byte("new"), false), leak.ErrNotReady)
	assert.Equal(t, "old", contentOf(t, path))

	path = oldBackup(t, "")
	require.NoError(t, Save(path, []byte("new"), false))
	assert.Equal(t, "new", contentOf(t, path))
}

func TestSaveReplacesOnlyRegularFiles(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for _, path := range []string{pipe, t.TempDir()} {
		assert.ErrorContains(t, Save(path, []byte("new"), true), "not a regular file")
	}
}
