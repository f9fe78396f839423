package memory

import (
	"fmt"
	"math"
	"os"
	"syscall"
)

func allowance(resource int) float64 {
	var allowed syscall.Rlimit
	if syscall.Getrlimit(resource, &allowed) != nil || allowed.Cur == math.MaxUint64 {
		return math.Inf(1)
	}
	return float64(allowed.Cur)
}

// processLimit returns what ulimit allows.
func processLimit() float64 {
	return min(allowance(syscall.RLIMIT_AS), allowance(syscall.RLIMIT_DATA))
}

// processRoom returns what is left of that.
func processRoom() float64 {
	// Pages that cannot be counted count as none.
	var all, data, other float64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &all, &other, &other, &other, &other, &data)
	page := float64(os.Getpagesize())
	return min(allowance(syscall.RLIMIT_AS)-page*all, allowance(syscall.RLIMIT_DATA)-page*data)
}
