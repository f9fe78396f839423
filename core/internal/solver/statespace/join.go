package statespace

import (
	"context"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// provisionalShare is the share of the prior covariance that a segment is summarised
// from, with a mean of zero. From no variance at all, an exact observation near the start
// would have a boundless precision. From all of it, the true start would be a difference
// of large numbers. Either way, a join would lose the digits that this keeps.
const provisionalShare = 0x1p-14

// boundaries hold what is known where segments meet, in a block for each group.
type boundaries struct {
	*scan
	// A summary is the moments at the end of a segment, the matrix of the response of their
	// mean to the mean at its start, and the adjoint moments there.
	summaries []float64
	// states has the prior moments at each start, which join replaces by the filter's.
	// adjoints has those at each end.
	states, adjoints []float64
	// links has for each segment, if the way back is wanted, what carries adjoints across it.
	links []float64
}

var idleBoundaries = sync.Pool{New: func() any { return new(boundaries) }}

func (s *scan) newBoundaries(goesBack bool) *boundaries {
	b, d := idleBoundaries.Get().(*boundaries), s.Size()
	size, lanes := momentsSize(d), s.groups*s.lanes
	b.scan, b.links = s, b.links[:0]
	resized(&b.summaries, (2*size+d*d)*lanes)
	if resized(&b.states, size*lanes); goesBack {
		clear(resized(&b.adjoints, size*lanes))
		resized(&b.links, s.segments*(d+2*d*d))
	}
	return b
}

func (b *boundaries) release() {
	b.scan = nil
	idleBoundaries.Put(b)
}

// block returns a group's part of an array.
func (b *boundaries) block(array []float64, group int) []float64 {
	size := len(array) / b.groups
	return array[group*size:][:size]
}

// lane is one segment's entries in a block.
type lane struct {
	entries []float64
	stride  int
}

func (b *boundaries) lane(array []float64, segment int) lane {
	return lane{b.block(array, segment/b.lanes)[segment%b.lanes:], b.lanes}
}

// read fills values, and returns the entries after them.
func (l lane) read(values []float64) lane {
	for i := range values {
		values[i] = l.entries[i*l.stride]
	}
	return lane{l.entries[min(len(values)*l.stride, len(l.entries)):], l.stride}
}

// readMoments is read for a vector and a symmetric matrix.
func (l lane) readMoments(vector, matrix []float64) lane {
	l = l.read(vector)
	d, at := len(vector), 0
	for i := range d {
		for j := range i + 1 {
			matrix[i*d+j], matrix[j*d+i] = l.entries[at], l.entries[at]
			at += l.stride
		}
	}
	return lane{l.entries[min(at, len(l.entries)):], l.stride}
}

func (l lane) writeMoments(vector, matrix []float64) {
	d, at := len(vector), len(vector)*l.stride
	for i := range d {
		l.entries[i*l.stride] = vector[i]
		for _, entry := range matrix[i*d:][:i+1] {
			l.entries[at] = entry
			at += l.stride
		}
	}
}

// join carries the filter's state across the segments, and then if asked its adjoint back.
//
// Let a summary have the end moments (b, C), the response F and the start adjoints (η, J).
// If the true start has the mean m, and a covariance that is D more than the summary
// supposed, then with X = (I + D·J)⁻¹ and G = F·X the true end is
//
//	(b + G·(m + D·η), C + G·D·Fᵀ).
//
// Adjoints (λ, Λ) at the end become (Xᵀ·(η − J·m) + Gᵀ·λ, Xᵀ·J + Gᵀ·Λ·G) at the start.
func (b *boundaries) join(ctx context.Context) {
	d := b.Size()
	a, spare := small(d), make([]float64, 4*d+8*d*d)
	take := func(n int) (taken []float64) {
		taken, spare = spare[:n:n], spare[n:]
		return taken
	}
	mean, start, eta, shifted := take(d), take(d), take(d), take(d)
	covariance, excess, response, information := take(d*d), take(d*d), take(d*d), take(d*d)
	inverse, carry, work, other := take(d*d), take(d*d), take(d*d), take(d*d)

	b.lane(b.states, 0).readMoments(mean, covariance)
	for segment := range b.segments {
		state := b.lane(b.states, segment)
		state.readMoments(start, excess)
		state.writeMoments(mean, covariance)
		for i, prior := range excess {
			excess[i] = covariance[i] - provisionalShare*prior
		}
		copy(start, mean)
		b.lane(b.summaries, segment).readMoments(mean, covariance).read(response).readMoments(eta, information)

		a.mul(work, excess, information)
		a.invertPlusIdentity(inverse, work)
		a.mul(carry, response, inverse)
		copy(shifted, start)
		a.addApplied(shifted, 1, excess, eta)
		a.addApplied(mean, 1, carry, shifted)
		a.mul(work, carry, excess)
		a.addSymmetric(covariance, work, response)
		if len(b.links) > 0 {
			link := b.links[segment*(d+2*d*d):]
			clear(link[:d+d*d])
			a.addApplied(eta, -1, information, start)
			a.transpose(other, inverse)
			a.addApplied(link[:d], 1, other, eta)
			a.addSymmetric(link[d:], other, information)
			a.transpose(link[d+d*d:], carry)
		}
		if d > 8 || segment%b.lanes == 0 {
			fault.Check(ctx.Err())
		}
	}
	if len(b.links) > 0 {
		b.joinBack(work)
	}
}

func (b *boundaries) joinBack(work []float64) {
	d := b.Size()
	a, after := small(d), make([]float64, d+d*d)
	for segment := b.segments - 1; segment >= 0; segment-- {
		b.lane(b.adjoints, segment).writeMoments(after[:d], after[d:])
		link := b.links[segment*(d+2*d*d):]
		back := link[d+d*d:]
		a.addApplied(link[:d], 1, back, after[:d])
		a.mul(work, back, after[d:])
		a.addSymmetric(link[d:], work, back)
		after = link[:d+d*d]
	}
}
