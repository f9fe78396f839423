package fit

import (
	"fmt"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/search"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Likelihood returns the log marginal likelihood at a model's values, and if it is
// wanted the gradient. Values that have none give an error from [Infeasible].
type Likelihood func(values []float64, wantsGradient bool) (value float64, gradient []float64, err error)

// Infeasible marks an error as one that other values of the parameters may avoid.
func Infeasible(err error) error { return infeasible{err} }

type infeasible struct{ error }

func (e infeasible) Unwrap() []error { return []error{e.error, search.ErrInfeasible} }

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
	st.evaluations.Add(1)
	values := st.valuesAt(x)
	likelihood, byValue, err := st.likelihood(values, gradient != nil)
	if err != nil {
		return 0, err
	}
	prior, byAxis := st.logPrior(values)
	loss := -st.weight*likelihood - prior
	if solver.IsNotFinite(loss) {
		return 0, infeasible{fmt.Errorf("the log marginal likelihood and the log prior must be finite, got %v and %v", likelihood, prior)}
	}
	for i := range gradient {
		a := &st.axes[i]
		for _, place := range a.places {
			byAxis[i] += st.weight * byValue[place]
		}
		if gradient[i] = -byAxis[i] * a.slope(values[a.places[0]]); solver.IsNotFinite(gradient[i]) {
			return 0, infeasible{fmt.Errorf("the derivative of the log marginal likelihood by %s must be finite, got %v", a.Name, byAxis[i])}
		}
	}
	return loss, nil
}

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
