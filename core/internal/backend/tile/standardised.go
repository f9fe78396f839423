package tile

import "github.com/mercer-ml/mercer/core/internal/simd"

// samples is how many points give the centre, and how many pairs of wide points are probed.
const samples = 16

// standardised takes squared distances between points that it has centred and weighted, which saves
// arithmetic for each pair. That rounds the points, so pairs that cancel are done again from the originals.
type standardised[T simd.Float] struct {
	*simd.Ops[T]
	x, y, w           []T
	rows, cols, width int

	// A point is standardised as point·scales + offsets, and the norms are the squared ones of the results.
	scales, offsets, xNorms, yNorms []T
	// A pair cancels unless its distance exceeds margin times the sum of its norms.
	margin T
	// For each column, least is its least distance, and bounds what that must exceed for no pair to cancel.
	least, bounds []T

	pairs  simd.Pairs[T]
	buffer []T
	number [1]T
}

func (s *standardised[T]) point(points []T, i int) []T { return points[i*s.width:][:s.width] }

// scalar returns an operand that primitives broadcast. The next call overwrites it.
func (s *standardised[T]) scalar(value T) []T {
	s.number[0] = value
	return s.number[:]
}

func (s *standardised[T]) exact(i, j int) T {
	s.RowSqDist(s.number[:], s.point(s.x, i), s.point(s.y, j), s.w, s.width)
	return s.number[0]
}

// cancels is also true of what is not finite.
func (s *standardised[T]) cancels(distance, norms T) bool { return !(distance > s.margin*norms) }

// findCentre sets the offsets by the mean of some column points.
func (s *standardised[T]) findCentre() {
	s.scales, s.offsets = simd.Aligned(s.scales, s.width), simd.Zeroed(s.offsets, s.width)
	if copy(s.scales, s.w) == 0 {
		s.Copy(s.scales, s.scalar(1))
	}
	for k := range samples {
		s.MulAdd(s.offsets, s.point(s.y, k*s.cols/samples), s.scalar(-1.0/samples), s.offsets)
	}
	s.Mul(s.offsets, s.offsets, s.scales)
}

// standardise returns some coordinates of len(norms) points, paddedWidth(depth) apart.
func (s *standardised[T]) standardise(norms, points []T, first, depth int) []T {
	s.buffer = simd.Aligned(s.buffer, len(norms)*paddedWidth(depth))
	s.Standardise(norms, s.buffer, points[first:], s.scales[first:][:depth], s.offsets[first:], paddedWidth(depth), s.width)
	return s.buffer
}

// newPanel makes room for so many coordinates of the column points.
func (s *standardised[T]) newPanel(width int) *simd.Pairs[T] {
	p := &s.pairs
	p.Cols, p.Width, p.Stride = s.cols, width, panelStride(s.cols)
	p.Y = simd.Aligned(p.Y, width*p.Stride)
	return p
}

// packColumns standardises some coordinates of the column points into the panel.
func (s *standardised[T]) packColumns(norms []T, first, depth int) {
	together := simd.PanelAlign * max(1, gramWidth*2/paddedWidth(depth))
	for col := 0; col < s.cols; col += together {
		n := min(together, s.cols-col)
		points := s.standardise(norms[col:][:n], s.y[col*s.width:], first, depth)
		s.Transpose(s.pairs.Y[col:], s.pairs.Stride, points, paddedWidth(depth), n, depth)
	}
}

// setBounds sets the bounds for row points whose norms are at most xNorm.
func (s *standardised[T]) setBounds(xNorm T) {
	s.least, s.bounds = simd.Aligned(s.least, panelStride(s.cols))[:s.cols], simd.Aligned(s.bounds, s.cols)
	s.Add(s.bounds, s.yNorms, s.scalar(xNorm))
	s.Mul(s.bounds, s.bounds, s.scalar(s.margin))
}

// redoCancelled looks only at the columns whose least distance may have cancelled.
func (s *standardised[T]) redoCancelled(dst []T) {
	for j, bound := range s.bounds {
		if s.least[j] > bound {
			continue
		}
		for i, norm := range s.xNorms {
			if distance := &dst[i*s.cols+j]; s.cancels(*distance, norm+s.yNorms[j]) {
				*distance = s.exact(i, j)
			}
		}
	}
}
