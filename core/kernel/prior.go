package kernel

import (
	"slices"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// Prior is the distribution of a [Param] before any data. Make one with [NewPrior].
type Prior = algebra.Prior

// NewPrior returns d as a prior. Each of its arguments has one value, or one
// for each value of the parameter.
func NewPrior(d dist.Distribution[float64]) *Prior {
	prior := &Prior{Family: d.Family}
	for _, arg := range d.Args {
		prior.Args = append(prior.Args, slices.Clone(arg))
	}
	return prior
}
