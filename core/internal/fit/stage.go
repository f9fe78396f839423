package fit

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/search"
	"github.com/mercer-ml/mercer/core/kernel"
)

// stage is the search's problem on some number of rows: minus the log posterior density.
type stage struct {
	search.Problem
	*searcher
	rows int
	// isLast says that these are all the data.
	isLast     bool
	likelihood Likelihood
	// weight multiplies the log likelihood.
	weight float64
	// ofWorker has a likelihood for each thread, if whole evaluations are shared among them.
	ofWorker []Likelihood
	// infeasible is why the latest point that had no likelihood had none.
	infeasible error
}

// newStage binds the first rows of the subsets' order, for a search near the coordinates x.
func (s *searcher) newStage(rows int, isLast bool, x []float64) *stage {
	// On few rows, threads gain little within one evaluation.
	const mostRowsToShare, mostWorkers = 600, 16
	subset, values := s.searched[:rows], s.valuesAt(x)
	st := &stage{searcher: s, rows: rows, isLast: isLast, weight: 1}
	if isLast && rows == len(s.order) {
		st.likelihood = s.bind(s.ctx, nil, values)
	} else {
		st.likelihood = s.bind(s.ctx, subset, values)
	}
	if rows <= mostRowsToShare && !(isLast && s.IsApproximate) && !holdsCode(s.kernel, s.Mean) {
		for range min(parallel.Threads(), mostWorkers) {
			st.ofWorker = append(st.ofWorker, s.bind(parallel.Alone(s.ctx), subset, values))
		}
	}
	st.Objective = st.loss
	st.Each = func(count int, do func(*search.Problem, int)) {
		st.each(count, func(own *stage, k int) { do(&own.Problem, k) })
	}
	st.setBounds(x)
	return st
}

// holdsCode reports whether expressions call users' functions, which may not expect several threads.
func holdsCode(roots ...*algebra.Node) bool {
	return slices.ContainsFunc(algebra.Nodes(roots...), func(n *algebra.Node) bool {
		return slices.ContainsFunc(n.Args, func(arg algebra.Arg) bool { return arg.Form == algebra.Opaque })
	})
}

// each calls do for 0 to count−1, with a copy of the stage that no other thread uses.
func (st *stage) each(count int, do func(own *stage, k int)) {
	fault.Check(parallel.Run(st.ctx, min(max(len(st.ofWorker), 1), count), count, func(worker, k int) {
		own := *st
		if own.Objective = own.loss; st.ofWorker != nil {
			own.likelihood = st.ofWorker[worker]
		}
		do(&own, k)
	}))
}

// setBounds sets the box and the rounding error of a search near the coordinates x.
func (st *stage) setBounds(x []float64) {
	st.Lower, st.Upper, st.LongestStep = nil, nil, nil
	values := st.valuesAt(x)
	// Below this floor the likelihood keeps no digits to steer by.
	const shareOfKernel, shareOfY = 1e-10, 1e-24
	variance := st.denseVariance(values)
	floor := shareOfKernel*variance + shareOfY*st.variance
	noise := 0.0
	for _, p := range st.params {
		if p.isNoise {
			noise += math.Pow(slices.Min(p.of(values)), p.power())
		}
	}
	if st.Rounding = 1e-14 * float64(st.rows); noise > 0 {
		st.Rounding += 1e-16 * float64(st.rows) * variance / max(noise, floor)
	}
	for _, a := range st.axes {
		lower := a.lower
		if a.isNoise && a.Lower <= 0 && a.isLogarithmic {
			lower = max(lower, min(a.noiseAt(a.places[0]-a.offset, floor/st.variance), a.given))
		}
		st.Lower, st.Upper = append(st.Lower, a.coordinate(lower)), append(st.Upper, a.coordinate(a.upper))
		st.LongestStep = append(st.LongestStep, a.longestStep())
	}
}

// denseVariance returns the variance that rounding errors in the covariance are relative
// to. Terms of finite rank are never added into it, so they do not count.
func (s *searcher) denseVariance(values []float64) (total float64) {
	for _, term := range s.kernel.Operands(algebra.Sum) {
		term = s.withValues(term, values)
		if _, isDense := fault.Must(kernel.Kernel(evaluate.Of(term)).Pairwise(s.ctx, s.inputs.points(2), nil)).(*mat.Dense); isDense {
			if variance := s.varianceOf(term, s.inputs); variance > 0 {
				total += variance
			}
		}
	}
	return total
}

// hessianFor estimates the Hessian at x of a stage with more rows, by counting this one's as often.
func (st *stage) hessianFor(rows int, x []float64) *mat.SymDense {
	st.weight = float64(rows) / float64(st.rows)
	defer func() { st.weight = 1 }()
	st.setBounds(x)
	return fault.Must(st.Hessian(x))
}

// at returns the point nearest to x with bounds to suit it, or nil if it is infeasible.
func (st *stage) at(x []float64) *search.Point {
	st.setBounds(x)
	point, err := st.Evaluate(x)
	if errors.Is(err, search.ErrInfeasible) {
		st.infeasible = err
		return nil
	}
	fault.Check(err)
	return point
}
