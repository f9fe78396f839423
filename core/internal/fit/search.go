package fit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/search"
)

// Binder returns the likelihood of some rows, or of all the data if rows is nil. A method
// that adapts itself to the kernel does so at the given values.
type Binder func(ctx context.Context, rows []int, values []float64) Likelihood

// Options adjust a search.
type Options struct {
	// Restarts is the number of further starts, which Seed draws.
	Restarts int
	Seed     uint64
	// MaxIterations bounds each search.
	MaxIterations int
	// IsApproximate says that the likelihood of all the data adapts itself to the
	// kernel, so that it must not be bound before there are good values.
	IsApproximate bool
	// IsStale reports whether that likelihood was adapted to values too far from these.
	IsStale func(values []float64) bool
	// Progress is told the iterations so far, and the log posterior density of the latest.
	Progress func(iterations int, value float64)
}

// Report says how a search went.
type Report struct {
	// Failure says why the result is no maximum, if it is none.
	Failure string
	// Iterations and Evaluations count all starts and all subsets.
	Iterations, Evaluations int
	// Tuned counts the values that were tuned.
	Tuned int
}

const (
	// Starts are compared after searches that stop at this gain, or this many iterations.
	roughTolerance, roughIterations = 0.02, 40
	// mostCandidates go on to more data, unless they trail the best by more than hopeless.
	mostCandidates, hopeless = 3, 10
	// mostRounds bounds how often a search is resumed after a probe, or at a new floor for the noise.
	mostRounds = 12
	// floorSlack is how far the logarithm of that floor may move before it matters.
	floorSlack = 1
	// mostRebindings bounds how often it is resumed with an approximation that has adapted itself anew.
	mostRebindings = 3
)

// searcher is the state of one search.
type searcher struct {
	*Fit
	Options
	bind   Binder
	axes   []axis
	priors []priorGroup
	report Report

	evaluations atomic.Int64
	// stepping guards the count of iterations, and the calls of Progress.
	stepping sync.Mutex
}

// Search returns the model's values that maximise the posterior density.
//
// Several starts are searched from roughly, on a subset. The best go on to larger
// subsets, and one is finished on all the data, with a Hessian from the last subset.
func (f *Fit) Search(bind Binder, o Options) ([]float64, Report) {
	s := &searcher{Fit: f, Options: o, bind: bind, axes: f.axes()}
	if len(s.axes) == 0 {
		return f.given, Report{}
	}
	s.priors, s.report.Tuned = groupPriors(s.axes), len(s.axes)

	sizes := subsetSizes(screenRows, len(f.searched))
	if o.Restarts > 0 {
		sizes = subsetSizes(restartRows, len(f.searched))
	}
	if len(sizes) == 1 && o.IsApproximate {
		sizes = append(sizes, sizes[0])
	}
	subset := s.newStage(sizes[0], len(sizes) == 1, s.coordinatesOf(f.typical))
	candidates := subset.screen()
	all := subset
	for k := 1; k < len(sizes); k++ {
		subset = all
		if all = s.newStage(sizes[k], k == len(sizes)-1, candidates[0].X); !all.isLast {
			candidates = all.refine(candidates, subset)
		}
	}
	best := all.finish(candidates, subset)
	for round := 0; round < mostRebindings && o.IsStale(s.valuesAt(best.X)); round++ {
		all = s.newStage(all.rows, true, best.X)
		best = all.reevaluate([]*search.Point{best})[0]
		s.report.Failure = cmp.Or(all.converge(best, subset.hessianFor(all.rows, best.X)), all.runaway(best))
	}
	s.report.Evaluations = int(s.evaluations.Load())
	return s.valuesAt(best.X), s.report
}

// shortlist returns the best points, in order, without those that repeat a better one.
func shortlist(points []*search.Point) (best []*search.Point) {
	// Rounding keeps the order of equal optima independent of the data's units.
	slices.SortStableFunc(points, func(a, b *search.Point) int {
		if math.Abs(a.F-b.F) < 1e-6 {
			return 0
		}
		return cmp.Compare(a.F, b.F)
	})
	for _, point := range points {
		repeats := func(other *search.Point) bool { return floats.Distance(point.X, other.X, math.Inf(1)) < 1 }
		if len(best) < mostCandidates && point.F < points[0].F+hopeless && !slices.ContainsFunc(best, repeats) {
			best = append(best, point)
		}
	}
	return best
}

// reevaluate returns the feasible candidates on this stage's rows.
func (st *stage) reevaluate(candidates []*search.Point) (points []*search.Point) {
	for _, candidate := range candidates {
		if point := st.at(candidate.X); point != nil {
			points = append(points, point)
		}
	}
	if points == nil {
		fault.Raise(st.infeasible)
	}
	return shortlist(points)
}

// refine carries the candidates of a subset on to this larger one.
func (st *stage) refine(candidates []*search.Point, subset *stage) []*search.Point {
	points := st.reevaluate(candidates)
	for _, point := range points {
		st.setBounds(point.X)
		st.minimize(point, roughTolerance, roughIterations, subset.hessianFor(st.rows, point.X))
	}
	return shortlist(points)
}

// finish returns the maximum on all the data. The user's own values get a whole search
// there, so that no subset can talk the fit out of what they lead to.
func (st *stage) finish(candidates []*search.Point, subset *stage) (best *search.Point) {
	if slices.ContainsFunc(st.axes, func(a axis) bool { return !a.isSupplied }) {
		if best = st.at(st.coordinatesOf(st.given)); best != nil {
			st.report.Failure = st.converge(best, nil)
		}
	}
	if best == nil || subset.prefers(candidates[0], best) {
		rival := st.reevaluate(candidates)[0]
		failure := st.converge(rival, subset.hessianFor(st.rows, rival.X))
		// Equal maxima can give terms other roles than the user did.
		if best == nil || rival.F < best.F-1e-3 {
			best, st.report.Failure = rival, failure
		}
	}

	for round := 0; st.report.Failure == ""; round++ {
		// The noise's floor follows the kernel. Its last small move is no way out.
		st.setBounds(best.X)
		for i, a := range st.axes {
			if a.isNoise && best.X[i] < st.Lower[i]+floorSlack {
				st.Lower[i] = best.X[i]
			}
		}
		hessian := subset.hessianFor(st.rows, best.X)
		lower := fault.Must(st.Escape(best, hessian))
		if lower == nil {
			st.report.Failure = st.runaway(best)
			break
		}
		best = fault.Must(st.Evaluate(lower))
		if st.report.Failure = st.converge(best, hessian); round == mostRounds {
			st.report.Failure = "the likelihood still rises along a flat ridge"
		}
	}
	return best
}

// prefers reports whether a candidate of this stage beats what a rival leads to here.
func (st *stage) prefers(candidate, rival *search.Point) bool {
	if st.isLast {
		return candidate.F < rival.F+1
	}
	point := st.at(rival.X)
	if point == nil {
		return true
	}
	// A rival that has far to go here did not stop where the subset's data would have it.
	before := point.F
	st.minimize(point, roughTolerance, roughIterations, nil)
	return candidate.F < point.F-0.5 || before-point.F > 3*float64(len(st.axes))
}

// converge searches in full, and again whenever the noise's floor has moved enough to matter.
func (st *stage) converge(point *search.Point, hessian *mat.SymDense) (failure string) {
	tolerance := 1e-7
	if st.rows > 2*screenRows {
		tolerance = 1e-4
	}
	st.setBounds(point.X)
	for range mostRounds {
		if failure = st.minimize(point, tolerance, st.MaxIterations, hessian); failure != "" {
			break
		}
		before, matters := st.Lower, false
		st.setBounds(point.X)
		for i, floor := range st.Lower {
			matters = matters || point.X[i] < floor-floorSlack || point.X[i] <= before[i] && floor < before[i]-floorSlack
		}
		if !matters {
			break
		}
		*point = *fault.Must(st.Evaluate(point.X))
	}
	return failure
}

func (st *stage) minimize(point *search.Point, tolerance float64, iterations int, hessian *mat.SymDense) (failure string) {
	return fault.Must(st.Minimize(point, search.Settings{
		Tolerance: tolerance, MaxIterations: min(iterations, st.MaxIterations), Hessian: hessian,
		AfterStep: func(loss float64) {
			st.stepping.Lock()
			defer st.stepping.Unlock()
			// Other threads finish their steps after one has been cancelled.
			if st.report.Iterations++; st.ctx.Err() == nil {
				st.Progress(st.report.Iterations, -loss)
			}
		},
	}))
}

// runaway names a value that only the range of numbers has stopped, if there is one.
func (st *stage) runaway(point *search.Point) string {
	for i, a := range st.axes {
		if value := a.value(point.X[i]); a.isLogarithmic && value >= a.origin*farthest && value > a.given {
			return fmt.Sprintf("%s grew to %.3g: give it bounds or a prior", a.Name, value)
		}
	}
	return ""
}
