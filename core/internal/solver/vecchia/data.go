package vecchia

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// A point is in hundreds of pairs. So a costly change of the inputs that all of a kernel
// shares is made once, beforehand, and the pairs go to the kernel without it.

// sharedChange returns that change, or nil. It has no parameters.
func sharedChange(k kernel.Kernel) (shared *algebra.Node) {
	var isUnder func(n *algebra.Node) bool
	isUnder = func(n *algebra.Node) bool {
		switch {
		case n.Kind == algebra.Zero || n.Kind == algebra.One:
			return true
		case isCostlyChange(n):
			if shared == nil {
				shared = n
			}
			return solver.ViewUnder(shared).Equal(solver.ViewUnder(n).Kernel)
		}
		return keepsInputs(n) && !slices.ContainsFunc(n.Kids(), func(kid *algebra.Node) bool { return !isUnder(kid) })
	}
	const mostParts = 1000
	if tree := treeOf(k); len(tree.Nodes()) > mostParts || !isUnder(tree.Root) {
		return nil
	}
	return shared
}

func isCostlyChange(n *algebra.Node) bool {
	return (n.Kind == algebra.Spherical || n.Kind == algebra.Transformed) && len(n.Args) == 1
}

func keepsInputs(n *algebra.Node) bool {
	return n.Kind == algebra.Sum || n.Kind == algebra.Product || n.Kind == algebra.Scaled || n.Kind == algebra.Divided
}

// changed returns x after a shared change, if there is one.
func changed(ctx context.Context, change *algebra.Node, x *mat.Dense) *mat.Dense {
	if change == nil {
		return x
	}
	return solver.ViewUnder(change).Of(ctx, x)
}

// without returns k, or one of its terms, without a shared change. Its values keep their order.
func without(change *algebra.Node, k kernel.Kernel) kernel.Kernel {
	if change == nil {
		return k
	}
	bare := map[*algebra.Node]*algebra.Node{}
	var strip func(n *algebra.Node) *algebra.Node
	strip = func(n *algebra.Node) *algebra.Node {
		switch {
		case isCostlyChange(n):
			return n.Kids()[0]
		case !keepsInputs(n):
			return n
		case bare[n] == nil:
			kids := slices.Clone(n.Kids())
			for i, kid := range kids {
				kids[i] = strip(kid)
			}
			bare[n] = algebra.New(n.Kind, false, kids, n.Args...)
		}
		return bare[n]
	}
	return kernel.Kernel(evaluate.Of(strip(treeOf(k).Root)))
}

// pick returns values[rows[k]] for each k. One value stands for all.
func pick(values []float64, rows []int32) []float64 {
	if len(values) == 1 {
		return slices.Clone(values)
	}
	picked := make([]float64, len(rows))
	gather(picked, rows, values)
	return picked
}

// unpick undoes pick.
func unpick(picked []float64, rows []int32) []float64 {
	if len(picked) <= 1 {
		return picked
	}
	values := make([]float64, len(rows))
	scatter(values, rows, picked)
	return values
}
