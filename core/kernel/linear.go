package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// Linear returns the linear kernel, ⟨x, y⟩.
func Linear() Kernel { return leaf(linear) }

var linear = algebra.Register(algebra.Kind{Name: "Linear", Traits: algebra.Symmetric, InnerProduct: true, Lower: algebra.Scope.Dot})
