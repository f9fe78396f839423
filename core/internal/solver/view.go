package solver

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/kernel"
)

// View is the inputs as some part of a kernel sees them. They are the features of a
// linear kernel in the place of that part.
type View struct{ kernel.Kernel }

// ViewUnder returns the view below some changes of the inputs, outermost first.
func ViewUnder(changes ...*algebra.Node) View {
	linear := root(kernel.Linear())
	for _, change := range slices.Backward(changes) {
		// A covariance is symmetric, so the side of x stands for both.
		linear = algebra.New(change.Kind, false, []*algebra.Node{linear}, change.Args[0])
	}
	return View{kernel.Kernel(evaluate.Of(linear))}
}

// Of returns what the points x become.
func (v View) Of(ctx context.Context, x *mat.Dense) *mat.Dense {
	seen := features(ctx, v.Kernel, x)
	if seen == nil {
		fault.Raisef("%w: %v has no features", fault.ErrInternal, v.Kernel)
	}
	return seen
}
