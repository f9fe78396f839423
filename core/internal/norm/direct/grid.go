package direct

// Axis is one dimension of a grid. The quadrature is that of norm.Grid.
type Axis struct {
	Points   int
	Spacing  float64
	Periodic bool
}

// LongestLine is the most points along a grid's first axis, whose lines are never cut.
const LongestLine = block

// strip is a run of whole lines whose neighbours along the other axes lie equally far away.
type strip struct {
	first, length int
	// next and previous are those offsets, which are 0 where there is no neighbour.
	next, previous [3]int
	// These weigh a squared value, and a squared difference along each axis.
	ofValue      float64
	ofDifference [3]float64
}

// longestStrip is the most whole lines that fit a block, in elements.
func (r *run[T]) longestStrip() int { return block - block%r.Grid[0].Points }

// stripAt returns the longest strip that starts at one element and ends by another.
func (r *run[T]) stripAt(first, end int) strip {
	s := strip{first: first, length: min(end-first, r.longestStrip()), ofValue: 1}
	var widths [3]float64
	stride := 1
	for k, axis := range r.Grid {
		index, last, around := first/stride%axis.Points, axis.Points-1, 0
		if widths[k] = axis.Spacing; axis.Periodic {
			around = last * stride
		} else if k > 0 && (index == 0 || index == last) {
			widths[k] /= 2
		}
		alike := 1
		switch s.next[k], s.previous[k] = stride, -stride; index {
		case 0:
			s.previous[k] = around
		case last:
			s.next[k] = -around
		default:
			alike = last - index
		}
		if k == 1 {
			s.length = min(s.length, alike*stride)
		}
		s.ofValue, stride = s.ofValue*widths[k], stride*axis.Points
	}
	for k, axis := range r.Grid {
		s.ofDifference[k] = s.ofValue / widths[k] / axis.Spacing
	}
	return s
}

// sumOnGrid is sumPart for the H¹ norm.
func (r *run[T]) sumOnGrid(scratch *scratch[T], from, to int) (sum, sumOfY float64) {
	for from < to {
		s := r.stripAt(from, to)
		if sum += r.sumStrip(scratch, &s, r.X, r.first); r.Relative {
			sumOfY += r.sumStrip(scratch, &s, nil, nil)
		}
		from += s.length
	}
	return sum, sumOfY
}

// sumStrip returns a strip's share of the squared norm of x − Y, or with no x of Y.
// Unless gradient is nil, half the derivatives of the whole squared norm go there.
func (r *run[T]) sumStrip(scratch *scratch[T], s *strip, x, gradient []T) float64 {
	n := s.length
	values := func(buffer []T, offset int) []T {
		y := r.Y[s.first+offset:][:n]
		if x == nil {
			return y
		}
		r.Sub(buffer, x[s.first+offset:][:n], y)
		return buffer
	}
	number := func(v float64) []T {
		scratch.number[0] = T(v)
		return scratch.number[:]
	}
	line, difference, spare := r.Grid[0], scratch.sumsOfY[:n], scratch.spare[:n]
	// trapezoid sums squares. The ends of a line that has any count half.
	trapezoid := func(v []T) float64 {
		var ends float64
		for first := 0; first < n && !line.Periodic; first += line.Points {
			a, b := float64(v[first]), float64(v[first+line.Points-1])
			ends += a*a + b*b
		}
		return r.Dot(v, v) - ends/2
	}
	e, slopes := values(scratch.sums[:n], 0), []T(nil)
	sum := s.ofValue * trapezoid(e)
	if gradient != nil {
		slopes = gradient[s.first:][:n]
		r.Mul(slopes, e, number(s.ofValue))
	}
	for k := 1; k < len(r.Grid); k++ {
		r.Sub(difference, e, values(difference, s.next[k]))
		if sum += s.ofDifference[k] * trapezoid(difference); slopes != nil {
			r.Sub(spare, e, values(spare, s.previous[k]))
			r.Add(spare, spare, difference)
			r.MulAdd(slopes, spare, number(s.ofDifference[k]), slopes)
		}
	}
	for first := 0; first < len(slopes) && !line.Periodic; first += line.Points {
		slopes[first] /= 2
		slopes[first+line.Points-1] /= 2
	}

	// Along the lines, differences are taken across the whole strip and mended at each line's end.
	r.Sub(difference[:n-1], e[:n-1], e[1:])
	for last := line.Points - 1; last < n; last += line.Points {
		if difference[last] = 0; line.Periodic {
			difference[last] = e[last] - e[last+1-line.Points]
		}
	}
	if slopes != nil {
		r.Sub(spare[1:], difference[1:], difference[:n-1])
		for first := 0; first < n; first += line.Points {
			spare[first] = difference[first] - difference[first+line.Points-1]
		}
		r.MulAdd(slopes, spare, number(s.ofDifference[0]), slopes)
	}
	return sum + s.ofDifference[0]*r.Dot(difference, difference)
}
