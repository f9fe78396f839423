package statespace

import (
	"context"
	"math"
	"sort"
)

// window is the run of whole segments of a scan that some new times lie among. All that
// the other data say of those is in the state at its start and the adjoint at its end.
type window struct {
	// first and last bound its points. If there are points before, the first stands only for its time.
	first, last int
	// from and to are its first and last segments.
	from, to int
}

// windowOn returns the window on sorted times, or the whole scan if that is most of it.
func (s *scan) windowOn(wanted []float64) window {
	n, earliest, latest := len(s.times), wanted[0], wanted[len(wanted)-1]
	if n <= narrowLanes {
		return window{last: n}
	}
	var w window
	w.from = min(sort.Search(n, func(i int) bool { return s.times[i] > earliest }), n-1) / s.length
	w.to = max(w.from, min(sort.SearchFloat64s(s.times, latest), n-1)/s.length)
	w.first, w.last = max(w.from*s.length-1, 0), min((w.to+1)*s.length, n)
	if 2*(w.last-w.first) > n {
		return window{last: n}
	}
	return w
}

// of returns the window's part of sorted values, which may be one for all.
func (w window) of(values []float64) []float64 {
	if len(values) == 1 {
		return values
	}
	return values[w.first:w.last]
}

// joined returns the boundaries of the scan of y.
func (s *scan) joined(ctx context.Context, y []float64) *boundaries {
	s.reserve(0)
	b := s.newBoundaries(true)
	s.eachGroup(ctx, y, func(g group) []float64 { return g.summarise(summarise, b) })
	b.join(ctx)
	return b
}

// ends returns the start and the end of a scan of the window. With no data before it,
// it starts from the prior, since a new time may come first.
func (b *boundaries) ends(w window) (start, end []float64) {
	size := momentsSize(b.Size())
	if w.from > 0 {
		start = b.states[w.from*size:][:size]
	}
	return start, b.adjoints[w.to*size:][:size]
}

// grid is the times of a window's observations and new times, in one ascending order.
type grid struct {
	window
	// noise is infinite at new times, where the filter then learns nothing.
	times, noise []float64
	// places has that of each wanted time.
	wanted series
	places []int
}

func (s *scan) gridFor(wanted series) grid {
	g := grid{window: s.windowOn(wanted.times), wanted: wanted, places: make([]int, len(wanted.times))}
	observed, passed := s.times[g.first:g.last], 0
	for j, time := range wanted.times {
		for passed < len(observed) && observed[passed] <= time {
			passed++
		}
		g.places[j] = passed + j
	}
	g.times, g.noise = g.spread(s.times, 0), g.spread(s.noise, math.Inf(1))
	for j, place := range g.places {
		g.times[place] = wanted.times[j]
	}
	if g.from > 0 {
		g.noise[0] = math.Inf(1)
	}
	return g
}

// spread lays out the window's part of sorted values of the observations, or one for all,
// with filler at the new times.
func (g grid) spread(values []float64, filler float64) []float64 {
	spread, first := make([]float64, g.last-g.first+len(g.places)), 0
	if values = g.of(values); len(values) == 1 {
		ops.Copy(spread, values)
		values = nil
	}
	for _, place := range g.places {
		values = values[copy(spread[first:place], values):]
		spread[place], first = filler, place+1
	}
	copy(spread[first:], values)
	return spread
}

// atWanted picks the values at the new times, in the order that those were given.
func (g grid) atWanted(values []float64) []float64 {
	picked := make([]float64, len(g.places))
	for j, place := range g.places {
		picked[g.wanted.row(j)] = values[place]
	}
	return picked
}
