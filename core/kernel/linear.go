package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// Linear returns the linear kernel, ⟨x, y⟩.
func Linear() Kernel { return leaf(linear) }

var linear = algebra.Register(algebra.Kind{
	Name: "Linear", Traits: algebra.Symmetric, InnerProduct: true, Lower: algebra.Scope.Dot,
	Markov: func(s algebra.Scope) *markov.Model {
		return new(markov.Static(markov.Vector{s.Y.Value()}, markov.Vector{s.Const(1)}))
	},
})
