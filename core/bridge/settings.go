package bridge

import (
	"github.com/mercer-ml/mercer/core"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// NumThreads returns the most threads that one call uses.
func NumThreads() int { return core.NumThreads() }

// SetNumThreads sets the most threads that one call uses.
func SetNumThreads(n int) (bool, error) { return true, core.SetNumThreads(n) }

// InstructionSet names the vector instructions in use.
func InstructionSet() string { return simd.InstructionSet() }

// MemoryLimit returns the most bytes that this process could use.
func MemoryLimit() float64 { return memory.Limit() }
