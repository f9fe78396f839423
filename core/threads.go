// Package core holds the settings that all of Mercer's packages share.
package core

import "github.com/mercer-ml/mercer/core/internal/parallel"

// NumThreads returns the most threads that one call uses. It starts as
// OMP_NUM_THREADS, or else GOMAXPROCS.
func NumThreads() int { return parallel.Threads() }

// SetNumThreads sets the most threads that one call uses. Results do not
// depend on it.
func SetNumThreads(n int) error { return parallel.SetThreads(n) }
