// Package vecchia is the approximation of Vecchia (1988). It puts the observations in
// max-min order, and lets each depend only on its nearest neighbours among the earlier ones:
//
//	log p(y) ≈ Σ log p(yᵢ | y at the neighbours of i).
//
// For m neighbours it takes O(n·m³) time and O(n·m) memory.
package vecchia

import (
	"context"
	"fmt"
	"math"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/dense"
)

// Method has the setting "neighbors" in its state, and the arrays "rows" and "ranks" of
// its k-d tree. If every point has all earlier ones for neighbours, one dense factor
// holds all their conditionals, and the arrays are those of package dense.
var Method = solver.Method{
	Name: "vecchia", Shown: "vecchia", Neighbors: defaultNeighbors, Bind: bind, Open: open,
	PaysAbove: func(o solver.Options) int { return 15 * max(o.Neighbors, defaultNeighbors) },
}

const defaultNeighbors = 20

// MaxNeighbors keeps the blocks of a prediction within a core's cache and a few milliseconds.
const MaxNeighbors = 200

// graph says which observations each one depends on. It numbers them by their positions in the tree.
type graph struct {
	space space
	tree  *kdtree.Tree
	// x has been through the kernel's shared change, if that is not nil.
	x      *mat.Dense
	change *algebra.Node
	// neighbours has m for each point.
	m          int
	neighbours []int32
}

// complete is the solver for m ≥ n − 1 neighbours.
type complete struct {
	solver.Solver
	m int
}

func (c complete) Condition(ctx context.Context, p solver.Problem) solver.State {
	state := c.Solver.Condition(ctx, p)
	state.Settings = map[string]float64{"neighbors": float64(c.m)}
	return state
}

func bind(ctx context.Context, p solver.Problem, o solver.Options) solver.Solver {
	n, width := p.X.Dims()
	if o.Neighbors >= n-1 {
		return complete{dense.Method.Bind(ctx, p, o), o.Neighbors}
	}
	if o.Neighbors > MaxNeighbors {
		fault.Raisef("neighbors must be at most %d, or else at least n − 1 = %d for exact inference, got %d", MaxNeighbors, n-1, o.Neighbors)
	}
	if n > math.MaxInt32/2 {
		fault.Raisef("x may have at most %d rows for Vecchia's approximation, got %d", math.MaxInt32/2, n)
	}
	solver.Reserve(float64(n)*float64(o.Neighbors/2+4*width+12), fmt.Sprintf("Vecchia's approximation on %d points", n), "Use fewer neighbors or points")
	space, placed := newSpace(ctx, p.Kernel, p.X)
	return newGraph(ctx, p, space, kdtree.New(ctx, placed), o.Neighbors)
}

func newGraph(ctx context.Context, p solver.Problem, s space, tree *kdtree.Tree, m int) *graph {
	const perTask = 256
	n, change := len(tree.Rows), sharedChange(p.Kernel)
	g := &graph{s, tree, linalg.PickRows(changed(ctx, change, p.X), tree.Rows), change, m, make([]int32, n*m)}
	tasks := (n + perTask - 1) / perTask
	fault.Check(parallel.Run(ctx, parallel.Workers(tasks, time.Duration(100*n*m)), tasks, func(_, task int) {
		search := kdtree.Searcher{Tree: tree}
		for i := task * perTask; i < min(n, (task+1)*perTask); i++ {
			search.Nearest(g.neighbours[i*m:][:m], kdtree.Query{Point: tree.Point(i), Before: int(tree.Ranks[i])})
		}
	}))
	return g
}

// IsStale implements [solver.Adaptive].
func (g *graph) IsStale(ctx context.Context, p solver.Problem) bool {
	now, _ := newSpace(ctx, p.Kernel, p.X)
	return !g.space.resembles(now)
}

func (g *graph) Likelihood(ctx context.Context, p solver.Problem) solver.Likelihood {
	l, _ := g.solve(ctx, p, valueOnly)
	return l
}

func (g *graph) Gradient(ctx context.Context, p solver.Problem, wanted solver.Wanted) (solver.Likelihood, solver.Gradient) {
	if wanted.X {
		return g.solve(ctx, p, byPoints)
	}
	return g.solve(ctx, p, byValues)
}

func (g *graph) Condition(ctx context.Context, p solver.Problem) solver.State {
	l, gradient := g.solve(ctx, p, byResidual)
	ops.Neg(gradient.Residual, gradient.Residual)
	return solver.State{
		Likelihood: l, Weights: gradient.Residual, Settings: map[string]float64{"neighbors": float64(g.m)},
		Arrays: map[string]*mat.Dense{"rows": asArray(g.tree.Rows), "ranks": asArray(g.tree.Ranks)},
	}
}

func asArray(permutation []int32) *mat.Dense {
	values := make([]float64, len(permutation))
	for k, value := range permutation {
		values[k] = float64(value)
	}
	return linalg.AsRow(values)
}

// permutation returns the named array of a state, after checking that it is one.
func permutation(s solver.State, name string) []int32 {
	n := len(s.Weights)
	values, isSeen := make([]int32, n), make([]bool, n)
	for k, value := range s.Array(name, 1, n).RawRowView(0) {
		if !(value >= 0 && value < float64(n)) || value != math.Trunc(value) || isSeen[int(value)] {
			fault.Raisef("a posterior's %s must have each number from 0 to %d once, got %v in column %d", name, n-1, value, k)
		}
		values[k], isSeen[int(value)] = int32(value), true
	}
	return values
}
