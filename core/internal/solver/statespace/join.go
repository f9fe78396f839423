package statespace

import (
	"context"
	"math"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// provisionalShare is the share of the prior covariance that a segment is summarised
// from, with a mean of zero. From no variance at all, an exact observation near the start
// would have a boundless precision. From all of it, the true start would be a difference
// of large numbers. Either way, a join would lose the digits that this keeps.
const provisionalShare = 0x1p-14

// boundaries hold what is known where segments meet, in a row for each segment.
type boundaries struct {
	*scan
	// A summary is the moments at the end of a segment, the matrix of the response of their
	// mean to the mean at its start, and the adjoint moments there.
	summaries []float64
	// states has the prior moments at each start, which join replaces by the filter's.
	// adjoints has those at each end.
	states, adjoints []float64
	// links has, if the way back is wanted, what carries adjoints across each segment.
	links []float64
}

var idleBoundaries = sync.Pool{New: func() any { return new(boundaries) }}

func (s *scan) newBoundaries(goesBack bool) *boundaries {
	b, d := idleBoundaries.Get().(*boundaries), s.Size()
	size, rows := momentsSize(d), s.groups*s.lanes
	b.scan, b.links = s, b.links[:0]
	resized(&b.summaries, (2*size+d*d)*rows)
	if resized(&b.states, size*rows); goesBack {
		clear(resized(&b.adjoints, size*rows))
		resized(&b.links, s.segments*(d+2*d*d))
	}
	return b
}

func (b *boundaries) release() {
	b.scan = nil
	idleBoundaries.Put(b)
}

// store writes the group's rows of an array of boundaries from its lanes, and fetch reads them.
func (g group) store(rows, lanes []float64) {
	width := len(lanes) / g.lanes
	ops.Transpose(rows[g.number*len(lanes):], width, lanes, g.lanes, width, g.lanes)
}

func (g group) fetch(lanes, rows []float64) {
	width := len(lanes) / g.lanes
	ops.Transpose(lanes, g.lanes, rows[g.number*len(lanes):], width, g.lanes, width)
}

// join carries the filter's state across the segments, and then if asked its adjoint back.
// It returns what the true starts add to the totals of the summaries.
//
// Let a summary have the end moments (b, C), the response F and the start adjoints (η, J).
// Let the true start have the mean m, and a covariance that is D more than the summary
// supposed. With X = (I + D·J)⁻¹, the segment's data give that start the adjoint vector
// g = Xᵀ·(η − J·m), and move its mean to m′ = m + D·g. With G = F·X, the true end is
//
//	(b + F·m′, C + G·D·Fᵀ),
//
// and adjoints (λ, Λ) there become (g + Gᵀ·λ, Xᵀ·J + Gᵀ·Λ·G) at the start. The squared
// distance falls by η·m′ + g·m, and the determinant is divided by that of X.
func (b *boundaries) join(ctx context.Context) (squares, logDet float64) {
	d := b.Size()
	a, size, spare := small(d), momentsSize(d), make([]float64, 4*d+6*d*d)
	take := func(n int) (taken []float64) {
		taken, spare = spare[:n:n], spare[n:]
		return taken
	}
	mean, moved, shifted, gradient := take(d), take(d), take(d), take(d)
	covariance, excess, information, inverse, carry, work := take(d*d), take(d*d), take(d*d), take(d*d), take(d*d), take(d*d)

	if a.unpack(covariance, b.states[d:]); b.start != nil {
		copy(mean, b.start)
		a.unpack(covariance, b.start[d:])
	}
	for segment := range b.segments {
		state, summary := b.states[segment*size:][:size], b.summaries[segment*(2*size+d*d):]
		response, eta := summary[size:][:d*d], summary[size+d*d:][:d]
		a.unpack(excess, state[d:])
		for i, prior := range excess {
			excess[i] = covariance[i] - provisionalShare*prior
		}
		a.pack(state[d:], covariance)
		a.unpack(covariance, summary[d:])
		a.unpack(information, summary[size+d*d+d:])

		// inverse is Xᵀ.
		a.mulTransposed(work, information, excess)
		logDet += math.Log(a.invertPlusIdentity(inverse, work))
		copy(state, mean)
		a.apply(shifted, eta, -1, information, mean)
		a.apply(gradient, nil, 1, inverse, shifted)
		a.apply(moved, mean, 1, excess, gradient)
		squares -= dot(eta, moved) + dot(gradient, mean)
		a.apply(mean, summary[:d], 1, response, moved)
		a.mulTransposed(carry, response, inverse)
		a.mulTransposed(work, carry, excess)
		a.mulTransposed(carry, work, response)
		a.addSymmetricPart(covariance, carry)
		if len(b.links) > 0 {
			link := b.links[segment*(d+2*d*d):]
			copy(link, gradient)
			clear(link[d:][:d*d])
			a.mulTransposed(work, inverse, information)
			a.addSymmetricPart(link[d:], work)
			a.mulTransposed(link[d+d*d:], inverse, response)
		}
		if d > 8 || segment%wideLanes == 0 {
			fault.Check(ctx.Err())
		}
	}
	if len(b.links) > 0 {
		b.joinBack(work)
	}
	return squares, logDet
}

func (b *boundaries) joinBack(work []float64) {
	d := b.Size()
	a, after := small(d), make([]float64, d+d*d)
	if b.end != nil {
		copy(after, b.end[:d])
		a.unpack(after[d:], b.end[d:])
	}
	for segment := b.segments - 1; segment >= 0; segment-- {
		adjoint, link := b.adjoints[segment*momentsSize(d):], b.links[segment*(d+2*d*d):]
		copy(adjoint, after[:d])
		a.pack(adjoint[d:], after[d:])
		back := link[d+d*d:]
		a.apply(link[:d], link[:d], 1, back, after[:d])
		a.mulTransposed(work, back, after[d:])
		a.addSymmetric(link[d:], work, back)
		after = link[:d+d*d]
	}
}
