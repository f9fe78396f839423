// Package memory says how much memory this process could ever use. Go aborts
// the process when an allocation fails, so large ones are checked first.
package memory

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/pbnjay/memory"
)

// Limit returns the bytes of physical memory, or the limit of a container or of
// the process if that is less.
var Limit = sync.OnceValue(func() float64 {
	limit := processLimit()
	if total := memory.TotalMemory(); total > 0 {
		limit = min(limit, float64(total))
	}
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		// A missing file, like the word "max", is no limit.
		text, _ := os.ReadFile(path)
		if bytes, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64); err == nil {
			limit = min(limit, bytes)
		}
	}
	return limit
})

// Check returns an error if the job that what names needs more bytes than there are.
func Check(bytes float64, what string) error {
	if bytes > Limit() {
		return fmt.Errorf("%s needs %.3g GB of memory, and this machine has %.3g GB", what, bytes/1e9, Limit()/1e9)
	}
	return nil
}
