package vecchia

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// The posterior covariance of two points is that of the errors f(x) − mean(x) that their
// predictions make. Each error is a linear combination of f(x) and of observations, so this is
// exact under the model, and is a kernel: positive semi-definite, and a function of the pair alone.

// groupSize is how many close points share the list of their observations.
const groupSize = 16

// predictions are those at some points, by position in their tree.
type predictions struct {
	x            *mat.Dense
	rows         []int32
	conditionals []conditional
}

func (f *predictor) predictions(ctx context.Context, x *mat.Dense) predictions {
	n := linalg.Rows(x)
	solver.Reserve(float64(n)*float64(15*f.m), fmt.Sprintf("a posterior covariance at %d points", n), "Use fewer")
	tree := kdtree.NewUnordered(ctx, f.space.place(ctx, x))
	p := predictions{linalg.PickRows(changed(ctx, f.change, x), tree.Rows), tree.Rows, make([]conditional, n)}
	f.condition(ctx, targets{x: p.x, tree: tree, wantsWeights: true}, func(i int, c conditional) {
		c.neighbours, c.weights = slices.Clone(c.neighbours), slices.Clone(c.weights)
		p.conditionals[i] = c
	})
	return p
}

// group is the errors at a few points.
type group struct {
	rows []int32
	// observed lists the observations in order. points has theirs, and then the group's own.
	observed []int32
	points   *mat.Dense
	// coefficients has a row for each of those, and a column for each error.
	coefficients *mat.Dense
}

func (f *predictor) group(p predictions, first, last int) group {
	g := group{rows: p.rows[first:last]}
	for _, c := range p.conditionals[first:last] {
		g.observed = append(g.observed, c.neighbours...)
	}
	slices.Sort(g.observed)
	g.observed = slices.Compact(g.observed)
	g.points, g.coefficients = new(mat.Dense), mat.NewDense(len(g.observed)+len(g.rows), len(g.rows), nil)
	g.points.Stack(linalg.PickRows(f.data.X, g.observed), linalg.RowRange(p.x, first, last))
	for j, c := range p.conditionals[first:last] {
		g.coefficients.Set(len(g.observed)+j, j, 1)
		for k, neighbour := range c.neighbours {
			row, _ := slices.BinarySearch(g.observed, neighbour)
			g.coefficients.Set(row, j, -c.weights[k])
		}
	}
	return g
}

func (f *predictor) groups(p predictions) (groups []group) {
	for first := 0; first < len(p.rows); first += groupSize {
		groups = append(groups, f.group(p, first, min(first+groupSize, len(p.rows))))
	}
	return groups
}

// between returns the covariance of the errors of two groups.
func (f *predictor) between(ctx context.Context, a, b group) *mat.Dense {
	// times multiplies the coefficients of b by the kernel, between the first points of each group.
	times := func(k kernel.Kernel, rows, cols int) *mat.Dense {
		return fault.Must(k.MatVec(ctx, linalg.RowRange(a.points, 0, rows), linalg.RowRange(b.points, 0, cols), linalg.RowRange(b.coefficients, 0, cols)))
	}
	product := times(f.term, linalg.Rows(a.points), linalg.Rows(b.points))
	// Observations also have the other terms, and noise.
	if rows, cols := len(a.observed), len(b.observed); !f.isWhole {
		observed := linalg.RowRange(product, 0, rows)
		observed.Add(observed, times(f.data.Kernel, rows, cols))
		observed.Sub(observed, times(f.term, rows, cols))
	}
	for i, j := 0, 0; i < len(a.observed); i++ {
		for j < len(b.observed)-1 && b.observed[j] < a.observed[i] {
			j++
		}
		if b.observed[j] == a.observed[i] {
			floats.AddScaled(product.RawRowView(i), f.data.Noise.At(int(a.observed[i])), b.coefficients.RawRowView(j))
		}
	}
	covariance := mat.NewDense(len(a.rows), len(b.rows), nil)
	covariance.Mul(a.coefficients.T(), product)
	return covariance
}

// each runs tasks that take at least a few microseconds each.
func each(ctx context.Context, tasks int, do func(ctx context.Context, task int)) {
	inner := parallel.Alone(ctx)
	fault.Check(parallel.Run(ctx, parallel.Workers(tasks, time.Duration(tasks)*10*time.Microsecond), tasks, func(_, task int) { do(inner, task) }))
}

// eachEntry passes on the covariance of each error of a with each of b. If they are the
// same, it leaves out the groups above the diagonal.
func (f *predictor) eachEntry(ctx context.Context, a, b []group, areSame bool, set func(row, col int, value float64)) {
	each(ctx, len(a)*len(b), func(ctx context.Context, task int) {
		if i, j := task/len(b), task%len(b); !areSame || j <= i {
			covariance := f.between(ctx, a[i], b[j])
			for r, row := range a[i].rows {
				for c, col := range b[j].rows {
					set(int(row), int(col), covariance.At(r, c))
				}
			}
		}
	})
}

// Joint implements [solver.Predictor].
func (f *predictor) Joint(ctx context.Context, x *mat.Dense) (mean []float64, covariance *mat.Dense) {
	mean, covariance = make([]float64, linalg.Rows(x)), solver.NewJoint(ctx, linalg.Rows(x), 0)
	p := f.predictions(ctx, x)
	groups := f.groups(p)
	f.eachEntry(ctx, groups, groups, true, func(row, col int, value float64) {
		covariance.Set(row, col, value)
		covariance.Set(col, row, value)
	})
	for i, c := range p.conditionals {
		row := int(p.rows[i])
		mean[row] = c.mean
		covariance.Set(row, row, c.variance)
	}
	return mean, covariance
}

// Cross implements [solver.Pairwise].
func (f *predictor) Cross(ctx context.Context, dst, x, y *mat.Dense) {
	f.eachEntry(ctx, f.groups(f.predictions(ctx, x)), f.groups(f.predictions(ctx, y)), false, dst.Set)
}

// Paired implements [solver.Pairwise].
func (f *predictor) Paired(ctx context.Context, x, y *mat.Dense) []float64 {
	a, b := f.predictions(ctx, x), f.predictions(ctx, y)
	covariances, inB := make([]float64, len(a.rows)), make([]int, len(b.rows))
	for j, row := range b.rows {
		inB[row] = j
	}
	each(ctx, len(a.rows), func(ctx context.Context, i int) {
		j := inB[a.rows[i]]
		covariances[a.rows[i]] = f.between(ctx, f.group(a, i, i+1), f.group(b, j, j+1)).At(0, 0)
	})
	return covariances
}
