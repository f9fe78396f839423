package memory

import (
	"math"
	"syscall"
)

// processLimit returns what ulimit allows.
func processLimit() float64 {
	limit := math.Inf(1)
	for _, resource := range []int{syscall.RLIMIT_AS, syscall.RLIMIT_DATA} {
		var allowed syscall.Rlimit
		if syscall.Getrlimit(resource, &allowed) == nil {
			limit = min(limit, float64(allowed.Cur))
		}
	}
	return limit
}
