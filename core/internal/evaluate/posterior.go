package evaluate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// Section is the function x ↦ M·k(z, x), for a fixed matrix M. Posterior means and
// kernels are built from these.
type Section struct {
	Kernel *algebra.Node
	Z      *mat.Dense
	// Weights, if set, is Mᵀ. Then k(z, x) is never stored.
	Weights *mat.Dense
	// Apply otherwise takes k(z, x) for each x as a row, which it may overwrite, and
	// multiplies each by M. Nil stands for the identity.
	Apply func(ctx context.Context, rows *mat.Dense) mat.Matrix
}

// Key makes a section equal only to itself.
func (s *Section) Key() any { return s }

func (s *Section) String() string {
	if s.Weights != nil {
		return "a posterior mean"
	}
	return "a posterior kernel"
}

// Call implements [Callable], with exact derivatives.
func (s *Section) Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (_ mat.Matrix, err error) {
	defer fault.Recover(&err)
	k := s.Kernel
	for _, by := range call.Partials {
		k = algebra.Derivative.Of(k, algebra.Arg{}, algebra.Int(by.Column))
	}
	if !k.Has(algebra.Symmetric) {
		k = algebra.Reversed.Of(k)
	}
	mirror, pair := &Tree{Root: k}, Pair{X: viewOf(at[0]), Y: viewOf(s.Z)}
	if s.Weights != nil {
		return mirror.MatVec(ctx, pair, viewOf(s.Weights)), nil
	}
	rows := allocate(pair.X.Shape[0], pair.Y.Shape[0])
	if mirror.PairwiseTo(ctx, rows, pair); s.Apply == nil {
		return denseOf(rows), nil
	}
	return s.Apply(ctx, denseOf(rows)), nil
}
