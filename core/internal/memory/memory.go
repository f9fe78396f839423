// Package memory says how much memory this process could ever use. Go aborts
// the process when an allocation fails, so large ones are checked first.
package memory

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"

	"github.com/pbnjay/memory"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Limit returns the bytes of physical memory, or the limit of a control group or
// of the process if that is less.
var Limit = sync.OnceValue(func() float64 {
	limit := processLimit()
	if total := memory.TotalMemory(); total > 0 {
		limit = min(limit, float64(total))
	}
	return min(limit, cgroupLimit(os.DirFS("/")))
})

// Available returns the bytes that a job which needs so many can have. Under ulimit,
// that leaves out what the process holds already.
func Available(need float64) float64 {
	const negligible = 1 << 24
	if need < negligible || math.IsInf(processLimit(), 1) {
		return Limit()
	}
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return min(Limit(), processRoom()+float64(heap.HeapIdle))
}

// Check returns an error if the job that what names needs more bytes than there are.
func Check(bytes float64, what string) error {
	if have := Available(bytes); bytes > have {
		return fmt.Errorf("%s is %w: it needs %.3g GB of memory, and %.3g GB can be had", what, fault.ErrMemory, bytes/1e9, have/1e9)
	}
	return nil
}
