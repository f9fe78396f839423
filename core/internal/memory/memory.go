// Package memory says how much memory this process could ever use. Go aborts
// the process when an allocation fails, so large ones are checked first.
package memory

import (
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/pbnjay/memory"
)

// Limit returns the bytes of physical memory, or a container's limit if that
// is less.
var Limit = sync.OnceValue(func() float64 {
	limit := math.Inf(1)
	if total := memory.TotalMemory(); total > 0 {
		limit = float64(total)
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
