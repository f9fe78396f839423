package fit

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/search"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Likelihood returns the log marginal likelihood at a model's values, and if it is
// wanted the gradient. Values that have none give an error from [Infeasible].
type Likelihood func(values []float64, wantsGradient bool) (value float64, gradient []float64, err error)

// Infeasible marks an error as one that other values of the parameters may avoid.
func Infeasible(err error) error { return infeasible{err} }

type infeasible struct{ error }

func (e infeasible) Unwrap() []error { return []error{e.error, search.ErrInfeasible} }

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
}

// newStage binds the first rows of the subsets' order, for a search near the coordinates x.
func (s *searcher) newStage(rows int, isLast bool, x []float64) *stage {
	var subset []int
	if !isLast || rows < len(s.order) {
		subset = s.searched[:rows]
	}
	st := &stage{searcher: s, rows: rows, isLast: isLast, likelihood: s.bind(subset, s.valuesAt(x)), weight: 1}
	st.Objective, st.Rounding = st.loss, 1e-14*float64(rows)
	st.setBounds(x)
	return st
}

// setBounds sets the box of a search near the coordinates x.
func (st *stage) setBounds(x []float64) {
	st.Lower, st.Upper, st.LongestStep = nil, nil, nil
	floor := st.noiseFloor(st.valuesAt(x))
	for _, a := range st.axes {
		lower := a.lower
		if a.isNoise && a.Lower <= 0 && a.isLogarithmic {
			lower = max(lower, min(floor, a.given))
		}
		st.Lower, st.Upper = append(st.Lower, a.coordinate(lower)), append(st.Upper, a.coordinate(a.upper))
		st.LongestStep = append(st.LongestStep, a.longestStep())
	}
}

// noiseFloor returns the least noise at which the likelihood keeps a few digits. Rounding
// errors in a covariance are relative to its variance. Terms of low rank are never
// added into one, so they do not count.
func (s *searcher) noiseFloor(values []float64) float64 {
	const shareOfKernel, shareOfY = 1e-10, 1e-24
	floor := shareOfY * s.variance
	for _, term := range s.kernel.Operands(algebra.Sum) {
		term = s.withValues(term, values)
		if _, isDense := fault.Must(kernel.Kernel(evaluate.Of(term)).Pairwise(s.ctx, s.inputs.points(2), nil)).(*mat.Dense); isDense {
			if variance := s.varianceOf(term, s.inputs); variance > 0 {
				floor += shareOfKernel * variance
			}
		}
	}
	return floor
}

// valuesAt returns the model's values at the coordinates x.
func (s *searcher) valuesAt(x []float64) []float64 {
	values := slices.Clone(s.given)
	for i := range s.axes {
		value := s.axes[i].value(x[i])
		for _, place := range s.axes[i].places {
			values[place] = value
		}
	}
	return values
}

func (s *searcher) coordinatesOf(values []float64) []float64 {
	x := make([]float64, len(s.axes))
	for i := range s.axes {
		a := &s.axes[i]
		x[i] = a.coordinate(min(max(values[a.places[0]], a.lower), a.upper))
	}
	return x
}

func (st *stage) loss(x, gradient []float64) (float64, error) {
	if err := st.ctx.Err(); err != nil {
		return 0, err
	}
	st.report.Evaluations++
	values := st.valuesAt(x)
	likelihood, byValue, err := st.likelihood(values, gradient != nil)
	if err != nil {
		return 0, err
	}
	prior, byAxis := st.logPrior(values)
	loss := -st.weight*likelihood - prior
	if !isFinite(loss) {
		return 0, infeasible{fmt.Errorf("the log marginal likelihood and the log prior must be finite, got %v and %v", likelihood, prior)}
	}
	for i := range gradient {
		a := &st.axes[i]
		for _, place := range a.places {
			byAxis[i] += st.weight * byValue[place]
		}
		if gradient[i] = -byAxis[i] * a.slope(values[a.places[0]]); !isFinite(gradient[i]) {
			return 0, infeasible{fmt.Errorf("the derivative of the log marginal likelihood by %s must be finite, got %v", a.Name, byAxis[i])}
		}
	}
	return loss, nil
}

func isFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

// priorGroup is the axes whose priors are of one family, with that family's arguments for each.
type priorGroup struct {
	family family.Name
	axes   []int
	args   [][]float64
}

func groupPriors(axes []axis) (groups []priorGroup) {
	for i, a := range axes {
		if a.prior == nil {
			continue
		}
		k := slices.IndexFunc(groups, func(g priorGroup) bool { return g.family == a.prior.Family })
		if k < 0 {
			k, groups = len(groups), append(groups, priorGroup{a.prior.Family, nil, make([][]float64, len(a.prior.Args))})
		}
		groups[k].axes = append(groups[k].axes, i)
		for j, arg := range a.prior.Args {
			groups[k].args[j] = append(groups[k].args[j], arg[0])
		}
	}
	return groups
}

// logPrior returns the log prior density of the values, and its derivative by that of each axis.
func (s *searcher) logPrior(values []float64) (total float64, byAxis []float64) {
	byAxis = make([]float64, len(s.axes))
	for _, group := range s.priors {
		at, slopes := make([]float64, len(group.axes)), make([]float64, len(group.axes))
		for k, i := range group.axes {
			at[k] = values[s.axes[i].places[0]]
		}
		total += fault.Must(divergence.Slices[float64]{
			Spec: divergence.Spec{Measure: divergence.LogDensity, Posterior: group.family}, Samples: 1,
			Args: append(slices.Clip(group.args), at), Grads: append(make([][]float64, len(group.args)), slopes),
		}.Sum(s.ctx))
		for k, i := range group.axes {
			byAxis[i] = slopes[k]
		}
	}
	return total, byAxis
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
