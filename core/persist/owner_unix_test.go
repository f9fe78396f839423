//go:build unix

package persist_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/persist"
)

func TestSaveWritesThroughLinksThatLeadNowhereYet(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("runs/7", 0o777))
	// The ".." is taken from where the directory's link leads.
	for link, target := range map[string]string{"latest": "current/best", "current": "runs/7", "runs/7/best": "../model"} {
		require.NoError(t, os.Symlink(target, link))
	}
	for range 2 {
		require.NoError(t, persist.Save(t.Context(), "latest", kernel.EQ()))
		target, err := filepath.EvalSymlinks("latest")
		require.NoError(t, err)
		assert.Equal(t, "runs/model", target)
	}

	require.NoError(t, os.Symlink("loop", "loop"))
	assert.ErrorIs(t, persist.Save(t.Context(), "loop", kernel.EQ()), syscall.ELOOP)
}

func TestSaveKeepsTheOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.WriteFile(path, nil, 0o640))
	if os.Chown(path, 1234, 5678) != nil {
		t.Skip("only root can give a file away")
	}
	require.NoError(t, persist.Save(t.Context(), path, kernel.EQ()))
	info, err := os.Stat(path)
	require.NoError(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	assert.Equal(t, []uint32{1234, 5678, 0o640}, []uint32{stat.Uid, stat.Gid, uint32(info.Mode())})
}
