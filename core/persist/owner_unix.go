//go:build unix

package persist

import (
	"os"
	"syscall"
)

// copyOwner gives file the owner and the group of old, as far as this user may:
// only root can give a file away, and others can choose among their own groups.
func copyOwner(file *os.File, old os.FileInfo) {
	stat := old.Sys().(*syscall.Stat_t)
	_ = file.Chown(-1, int(stat.Gid))
	_ = file.Chown(int(stat.Uid), -1)
}
