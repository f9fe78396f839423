package fit

import (
	"math/rand/v2"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/search"
)

// screen searches roughly from every start, and returns the best.
func (st *stage) screen() (candidates []*search.Point) {
	starts := st.starts()
	st.chooseUnits(starts)
	var places [][]float64
	for _, start := range starts {
		places = append(places, st.coordinatesOf(start))
	}
	// Restarts are drawn in batches, since there may be very many.
	const batch = 32
	random := rand.New(rand.NewPCG(st.Seed, 0))
	for left := st.Restarts; len(places) > 0 || left > 0; places = nil {
		for ; left > 0 && len(places) < batch; left-- {
			x := make([]float64, len(st.axes))
			for i := range x {
				x[i] = st.axes[i].draw(random)
			}
			places = append(places, x)
		}
		points := make([]*search.Point, len(places))
		st.each(len(places), func(own *stage, k int) {
			if points[k] = own.at(places[k]); points[k] != nil {
				own.minimize(points[k], roughTolerance, roughIterations, nil)
			}
		})
		candidates = shortlist(append(candidates, slices.DeleteFunc(points, func(p *search.Point) bool { return p == nil })...))
	}
	if candidates == nil {
		return st.reevaluate([]*search.Point{{X: st.coordinatesOf(st.given)}})
	}
	return candidates
}

// chooseUnits gives each period and each signed axis the unit over which the objective
// bends. In any other, its gradient could pass for zero or hide the rest. It also fits the
// mean's coefficients in the starts, or the kernel would swell to explain the gap.
func (st *stage) chooseUnits(starts [][]float64) {
	isCoefficient := func(a axis) bool { return a.isOfMean && !a.isConstant }
	needsUnit := func(a axis) bool { return a.role == algebra.Period || !a.isLogarithmic && !a.isConstant }
	if !slices.ContainsFunc(st.axes, func(a axis) bool { return needsUnit(a) || isCoefficient(a) }) {
		return
	}
	point := st.at(st.coordinatesOf(starts[0]))
	if point == nil {
		return
	}
	steps := make([]float64, len(st.axes))
	for i, a := range st.axes {
		if steps[i] = 1; needsUnit(a) {
			steps[i] = fault.Must(st.NaturalStep(point, i))
		}
		if a.isLogarithmic {
			steps[i] = min(steps[i], 1)
		}
	}
	for i, step := range steps {
		st.axes[i].unit *= step
	}

	if point = st.at(st.coordinatesOf(starts[0])); point == nil || !slices.ContainsFunc(st.axes, isCoefficient) {
		return
	}
	for i, a := range st.axes {
		if !a.isOfMean {
			st.Lower[i], st.Upper[i] = point.X[i], point.X[i]
		}
	}
	st.minimize(point, roughTolerance, roughIterations, nil)
	fitted := st.valuesAt(point.X)
	for _, start := range starts {
		for i := range st.params[st.inKernel:][:st.inMean] {
			p := &st.params[st.inKernel+i]
			copy(p.of(start), p.of(fitted))
		}
	}
}
