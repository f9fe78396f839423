package statespace

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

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

// eachGroup returns the sum of what do returns.
func (s *scan) eachGroup(ctx context.Context, y []float64, do func(group) []float64) []float64 {
	totals := make([][]float64, s.groups)
	params := slices.Concat(s.values, []float64{s.jitter, s.logDetWeight}, s.chosen)
	work := time.Duration(len(y) * (8 + 2*s.Size()*s.Size()))
	fault.Check(parallel.Run(ctx, parallel.Workers(s.groups, work), s.groups, func(_, number int) {
		g := group{scan: s, workspace: workspaces.Get().(*workspace), number: number, params: params}
		defer workspaces.Put(g.workspace)
		g.load(y)
		totals[number] = do(g)
	}))
	for _, others := range totals[1:] {
		floats.Add(totals[0], others)
	}
	return totals[0]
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

func (g *group) begin(kind programKind) stepper {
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
func (g group) summarise(kind programKind, b *boundaries) []float64 {
	size, d := momentsSize(g.Size())*g.lanes, g.Size()
	carried := resized(&g.carried, 2*(2*size+d*d*g.lanes))
	now, next := carried[:len(carried)/2], carried[len(carried)/2:]
	clear(now)
	start := g.begin(prior)
	start.Step(g.stepTimes[:g.lanes], now[:size], next[:size])
	start.finish()
	g.store(b.states, next[:size])
	ops.Mul(now[:size], next[:size], []float64{provisionalShare})
	for i := range d {
		ops.Copy(now[size+i*(d+1)*g.lanes:][:g.lanes], []float64{1})
	}

	s := g.begin(kind)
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
	g.store(b.summaries, now)
	return s.finish()
}

// negligible is a dependence of one state on another that no result could show.
const negligible = 1e-60

// filter returns the filter's totals from the true starts on. The tape keeps some number of
// the latest states.
func (g group) filter(b *boundaries, kept int) []float64 {
	size := momentsSize(g.Size()) * g.lanes
	tape := resized(&g.tape, kept*size)
	g.fetch(tape[:size], b.states)
	s := g.begin(filter)
	for step := range g.length {
		s.at(step, tape[step%kept*size:][:size], tape[(step+1)%kept*size:][:size])
	}
	return s.finish()
}

// goBack runs a program from the adjoints at the ends back through the tape. It fills in the
// group's part of values, and returns the totals.
func (g group) goBack(kind programKind, b *boundaries, values [][]float64) []float64 {
	size, stride := momentsSize(g.Size())*g.lanes, g.program(kind).values*g.lanes
	carried, steps := resized(&g.carried, 2*size), resized(&g.workspace.values, g.length*stride)
	now, next := carried[:size], carried[size:]
	g.fetch(now, b.adjoints)
	s := g.begin(kind)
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
		start := g.begin(prior)
		start.Step(g.stepTimes[:g.lanes], now, next)
		floats.Add(totals[:len(totals)-1], start.finish())
	}
	return totals
}
