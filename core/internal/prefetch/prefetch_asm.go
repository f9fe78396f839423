//go:build amd64 || arm64

package prefetch

// Lines starts to load n ≥ 1 cache lines. The address need not be valid.
func Lines(address uintptr, n int)
