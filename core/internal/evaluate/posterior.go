package evaluate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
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
	// Solve, on the left section of a kernel, multiplies each row by Mᵀ times the M of
	// the right section. It may overwrite them.
	Solve func(ctx context.Context, rows *mat.Dense) mat.Matrix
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

// conditionedMatVec is MatVec for sums and multiples of posterior kernels, and nil for
// other kernels. It takes k(x, z)·(A·(k(z, y)·v)) from the right, and so forms no sections.
func (t *Tree) conditionedMatVec(ctx context.Context, p Pair, v tile.Array) *mat.Dense {
	n := t.Root
	if !slices.ContainsFunc(t.Nodes(), (*algebra.Node).IsConditioned) {
		return nil
	}
	times := func(k *algebra.Node, p Pair, v tile.Array) *mat.Dense { return (&Tree{Root: k}).MatVec(ctx, p, v) }
	switch {
	case n.Kind == algebra.Sum:
		total := mat.NewDense(p.X.Shape[0], v.Shape[1], nil)
		for _, term := range n.Operands(algebra.Sum) {
			total.Add(total, times(term, p, v))
		}
		return total
	case n.Kind == algebra.Scaled:
		product := times(n.Kids()[0], p, v)
		product.Scale(n.Args[0].Values[0], product)
		return product
	case !n.IsConditioned():
		return nil
	}
	left, isOurs := n.Args[len(n.Kind.Args)-1].Object.(*Section)
	// Down a chain of posteriors, the three products would multiply.
	if !isOurs || slices.ContainsFunc(algebra.Nodes(left.Kernel), (*algebra.Node).IsConditioned) {
		return nil
	}
	right, z := n.Args[len(n.Args)-1].Object.(*Section), viewOf(left.Z)
	solved := left.Solve(ctx, mat.DenseCopyOf(times(right.Kernel, Pair{X: z, Y: p.Y}, v).T()))
	product := times(algebra.Reversed.Of(left.Kernel), Pair{X: p.X, Y: z}, View("v", solved.T()))
	if n.Kind == algebra.Posterior {
		product.Sub(times(n.Kids()[0], p, v), product)
	}
	return product
}
