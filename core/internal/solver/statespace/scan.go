package statespace

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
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

	lanes, length, segments, groups int
}

const (
	// Wide groups spread the cost of interpreting a step, and narrow ones need less cache.
	narrowLanes, wideLanes = 32, 128
	// longestSegment bounds the states that a group keeps for its way back.
	longestSegment = 248
)

func newScan(p process, times []float64, noise solver.Noise) *scan {
	s := &scan{process: p, times: times, noise: noise, logDetWeight: 1, chosen: make([]float64, len(p.sizes)), lanes: narrowLanes}
	// Each segment costs a join, which pays only for one of some length.
	n, shortest := len(times), 16+8*p.Size()
	if n >= 2*wideLanes*shortest && p.Size() <= 16 {
		s.lanes = wideLanes
	}
	groups := ceil(n, s.lanes*longestSegment)
	if n >= 2*s.lanes*shortest {
		groups += groups % 2
	}
	s.length = ceil(n, groups*s.lanes)
	s.segments = ceil(n, s.length)
	s.groups = ceil(s.segments, s.lanes)
	return s
}

func ceil(a, b int) int { return (a + b - 1) / b }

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
	s.eachGroup(ctx, y, func(g group) { g.summarise(b) })
	b.join(ctx)

	totals := make([][]float64, s.groups)
	s.eachGroup(ctx, y, func(g group) {
		totals[g.number] = g.filter(b.block(b.states, g.number), back != filter)
		if back != filter {
			totals[g.number] = append(totals[g.number], g.goBack(back, b.block(b.adjoints, g.number), r.values)...)
		}
	})
	for _, others := range totals[1:] {
		floats.Add(totals[0], others)
	}
	r.squares, r.logDet, r.totals = totals[0][0], totals[0][1], totals[0][2:]
	return r
}

// workspace is a worker's memory, which is kept between calls.
type workspace struct{ points, carried, tape, values []float64 }

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// resized returns n elements, reusing those of buffer if it can.
func resized(buffer *[]float64, n int) []float64 {
	if cap(*buffer) < n {
		*buffer = make([]float64, n)
	}
	*buffer = (*buffer)[:n]
	return *buffer
}

// group is the segments that one worker has in its lanes. Its arrays hold the lanes of each
// entry together, and the entries of each step together.
type group struct {
	*scan
	*workspace
	number int
	params []float64
	// stepTimes starts with the time before each segment.
	stepTimes, stepValues, stepNoise []float64
}

func (s *scan) eachGroup(ctx context.Context, y []float64, do func(group)) {
	params := slices.Concat(s.values, []float64{s.jitter, s.logDetWeight}, s.chosen)
	work := time.Duration(len(y) * (3 + s.Size()*s.Size()))
	fault.Check(parallel.Run(ctx, parallel.Workers(s.groups, work), s.groups, func(_, number int) {
		g := group{scan: s, workspace: workspaces.Get().(*workspace), number: number, params: params}
		defer workspaces.Put(g.workspace)
		g.load(y)
		do(g)
	}))
}

// load lays out the group's points. Past the end of the series, time stands still and
// nothing is observed.
func (g *group) load(y []float64) {
	area, last := g.lanes*g.length, g.times[len(g.times)-1]
	points := resized(&g.points, g.lanes+3*area)
	g.stepTimes, g.stepValues, g.stepNoise = points[:g.lanes+area], points[g.lanes+area:][:area], points[g.lanes+2*area:]
	for lane := range g.lanes {
		g.stepTimes[lane] = g.times[min(max(g.number*area+lane*g.length-1, 0), len(g.times)-1)]
	}
	g.gather(g.stepTimes[g.lanes:], g.times, last)
	g.gather(g.stepValues, y, 0)
	if len(g.noise) == 1 && g.number < g.groups-1 {
		g.stepNoise = g.stepNoise[:g.lanes]
		ops.Copy(g.stepNoise, g.noise)
	} else {
		g.gather(g.stepNoise, g.noise, math.Inf(1))
	}
}

// extent returns the group's first point, its number of points, and of whole segments.
func (g group) extent() (first, count, whole int) {
	first = g.number * g.lanes * g.length
	count = min(g.lanes*g.length, len(g.times)-first)
	return first, count, count / g.length
}

// gather takes the group's part of values, which may be one for all points.
func (g group) gather(steps, values []float64, filler float64) {
	first, count, whole := g.extent()
	if len(values) == 1 {
		ops.Copy(steps, values)
	} else {
		ops.Transpose(steps, g.lanes, values[first:], g.length, whole, g.length)
	}
	for lane := whole; lane < g.lanes; lane++ {
		for step := range g.length {
			if steps[step*g.lanes+lane] = filler; lane*g.length+step < count {
				steps[step*g.lanes+lane] = values[min(first+lane*g.length+step, len(values)-1)]
			}
		}
	}
}

// scatter undoes gather, for steps that are stride apart.
func (g group) scatter(values, steps []float64, stride int) {
	first, count, whole := g.extent()
	ops.Transpose(values[first:], g.length, steps, stride, g.length, whole)
	for i := whole * g.length; i < count; i++ {
		values[first+i] = steps[(i-whole*g.length)*stride+whole]
	}
}

// stepper is a program at work on a group.
type stepper struct {
	*tile.Stepper
	*group
	idle *sync.Pool
}

func (g *group) start(kind programKind) stepper {
	p := g.program(kind)
	s := stepper{group: g, idle: &p.narrow}
	if g.lanes == wideLanes {
		s.idle = &p.wide
	}
	if s.Stepper, _ = s.idle.Get().(*tile.Stepper); s.Stepper == nil {
		s.Stepper = p.NewStepper(g.lanes)
	}
	s.Start(g.params)
	return s
}

// finish returns the program's totals.
func (s stepper) finish() []float64 {
	defer s.idle.Put(s.Stepper)
	return slices.Clone(s.Totals())
}

// at runs the program on the points of a step, and up to four further blocks.
func (s stepper) at(step int, blocks ...[]float64) {
	first := step * s.lanes
	all := [7][]float64{s.stepTimes[first:][:2*s.lanes], s.stepValues[first:][:s.lanes], s.stepNoise[min(first, len(s.stepNoise)-s.lanes):][:s.lanes]}
	copy(all[3:], blocks)
	s.Step(all[:]...)
}

// summarise filters each segment from a start that does not depend on earlier ones.
func (g group) summarise(b *boundaries) {
	size, d := momentsSize(g.Size())*g.lanes, g.Size()
	carried := resized(&g.carried, 2*(2*size+d*d*g.lanes))
	now, next := carried[:len(carried)/2], carried[len(carried)/2:]
	clear(now)
	start := g.start(prior)
	start.Step(g.stepTimes[:g.lanes], now[:size], b.block(b.states, g.number))
	start.finish()
	ops.Mul(now[:size], b.block(b.states, g.number), []float64{provisionalShare})
	for i := range d {
		ops.Copy(now[size+i*(d+1)*g.lanes:][:g.lanes], []float64{1})
	}

	s := g.start(summarise)
	for step := range g.length {
		s.at(step, now, next)
		now, next = next, now
		// The response dies away, and arithmetic is slow on what would underflow.
		if response := now[size:][:d*d*g.lanes]; step%16 == 15 {
			magnitudes := next[:len(response)]
			ops.Abs(magnitudes, response)
			ops.IfLess(response, magnitudes, []float64{negligible}, []float64{0}, response)
		}
	}
	s.finish()
	copy(b.block(b.summaries, g.number), now)
}

// negligible is a dependence of one state on another that no result could show.
const negligible = 1e-60

// filter returns the filter's totals from the given states on. If asked, it keeps the
// state before each step in the tape.
func (g group) filter(states []float64, keeps bool) []float64 {
	size, kept := len(states), 2
	if keeps {
		kept = g.length + 1
	}
	tape := resized(&g.tape, kept*size)
	copy(tape, states)
	s := g.start(filter)
	for step := range g.length {
		s.at(step, tape[step%kept*size:][:size], tape[(step+1)%kept*size:][:size])
	}
	return s.finish()
}

// goBack runs a program from the given adjoints back through the tape. It fills in the
// group's part of values, and returns the totals.
func (g group) goBack(kind programKind, adjoints []float64, values [][]float64) []float64 {
	size, stride := len(adjoints), g.program(kind).values*g.lanes
	carried, steps := resized(&g.carried, 2*size), resized(&g.workspace.values, g.length*stride)
	now, next := carried[:size], carried[size:]
	copy(now, adjoints)
	s := g.start(kind)
	for step := g.length - 1; step >= 0; step-- {
		s.at(step, g.tape[step*size:][:size], now, next, steps[step*stride:][:stride])
		now, next = next, now
	}
	for k := range values {
		g.scatter(values[k], steps[k*g.lanes:], stride)
	}
	totals := s.finish()
	if (kind == differentiate || kind == locate) && g.number == 0 {
		// The first segment alone starts from the prior.
		for entry := range slices.Chunk(now, g.lanes) {
			clear(entry[1:])
		}
		start := g.start(prior)
		start.Step(g.stepTimes[:g.lanes], now, next)
		floats.Add(totals[:len(totals)-1], start.finish())
	}
	return totals
}
