package statespace

import (
	"context"
	"fmt"
	"math"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

var ops = simd.For[float64]()

// scan runs the filter and its adjoint along a series.
//
// One step must wait for the last, so the series is cut into segments, which fill the
// vector lanes, in groups, which fill the cores. A first pass summarises each segment,
// joining the summaries gives the state at its start and the adjoint at its end, and a
// second pass runs between those (Särkkä and García-Fernández 2021). The cuts depend only
// on the sizes, so results do not depend on the number of threads.
type scan struct {
	process
	// times is sorted, and noise has one variance or one for each.
	times []float64
	noise solver.Noise

	jitter, logDetWeight float64
	// chosen is 1 for each addend that is to be predicted, and 0 for the others.
	chosen []float64

	// start and end are set if the series is a [window] on a longer one. They are the moments
	// at its first time, and the adjoint moments at its last.
	start, end []float64

	lanes, length, segments, groups int
}

const (
	// Wide groups spread the cost of interpreting a step, and narrow ones need less cache.
	narrowLanes, wideLanes = 32, 128
	// longestSegment bounds the states that a group keeps for its way back.
	longestSegment = 248
)

func newScan(p process, times []float64, noise solver.Noise) *scan {
	s := &scan{process: p, times: times, noise: noise, logDetWeight: 1, chosen: make([]float64, len(p.addends)), lanes: narrowLanes}
	// Each segment costs a join, which pays only for one of some length.
	n, shortest := len(times), min(16+8*p.Size(), 64)
	if 2*n >= wideLanes*shortest && p.Size() <= 16 {
		s.lanes = wideLanes
	}
	groups := schedule.CeilDiv(n, s.lanes*longestSegment)
	if n >= 2*s.lanes*shortest {
		groups += groups % 2
	}
	// On few points, a step costs about as much as two joins.
	s.length = max(schedule.CeilDiv(n, groups*s.lanes), min(int(math.Sqrt(float64(n)/2)), shortest))
	s.segments = schedule.CeilDiv(n, s.length)
	s.groups = schedule.CeilDiv(s.segments, s.lanes)
	return s
}

// reserve refuses a scan that gives some number of values for each point, if memory cannot hold it.
func (s *scan) reserve(values int) {
	size := float64(momentsSize(s.Size()))
	perGroup, perSegment := (size+float64(values))*float64(s.lanes*s.length), 10*size
	need := float64(values)*float64(len(s.times)) + perSegment*float64(s.segments) + perGroup*float64(min(parallel.Threads(), s.groups))
	solver.Reserve(need, fmt.Sprintf("a state of length %d at %d times", s.Size(), len(s.times)), "Use fewer times, or a kernel with fewer terms")
}

// result is what a scan gives.
type result struct {
	// squares is yᵀ·K⁻¹·y.
	squares, logDet float64
	// values has an array for each value that the backward program gives for a point,
	// and totals has that program's totals.
	values [][]float64
	totals []float64
}

// sweep names a program to go back with, or filter for none, and how many of its first values to keep.
type sweep struct {
	back programKind
	kept int
}

// whole returns the sweep that keeps all the values of a program.
func (m *model) whole(back programKind) sweep { return sweep{back, m.program(back).values} }

// run filters y, and goes back as the sweep says. If the covariance
// is singular to rounding, it raises the jitter until it is not.
func (s *scan) run(ctx context.Context, y []float64, w sweep, variance func() float64) result {
	r := s.try(ctx, y, w)
	if !solver.IsNotFinite(r.logDet) {
		return r
	}
	scale := variance()
	for _, share := range linalg.Jitters {
		if s.jitter < share*scale {
			s.jitter = share * scale
			if r = s.try(ctx, y, w); !solver.IsNotFinite(r.logDet) {
				return r
			}
		}
	}
	fault.Raisef("the covariance is %w, even with %.3g added to its diagonal", linalg.ErrNotPositive, s.jitter)
	return r
}

func (s *scan) try(ctx context.Context, y []float64, w sweep) (r result) {
	back := w.back
	s.reserve(w.kept)
	// A host's memory would not be freed between the steps of a fit.
	for range w.kept {
		r.values = append(r.values, make([]float64, len(y)))
	}
	b := s.newBoundaries(back != filter)
	defer b.release()
	// The likelihood alone seldom needs a second pass.
	first := summarise
	if back == filter {
		first = tally
	}
	totals := s.eachGroup(ctx, y, func(g group) []float64 { return g.summarise(first, b) })
	if r.squares, r.logDet = b.join(ctx); first == tally {
		r.squares, r.logDet = r.squares+totals[0], r.logDet+totals[1]
		if !solver.IsNotFinite(r.squares + r.logDet) {
			return r
		}
	}
	totals = s.eachGroup(ctx, y, func(g group) []float64 {
		if back == filter {
			return g.filter(b, 2)
		}
		totals := g.filter(b, g.length+1)
		return append(totals, g.goBack(back, b, r.values)...)
	})
	r.squares, r.logDet, r.totals = totals[0], totals[1], totals[2:]
	return r
}
