package statespace

import "math"

// small is the size of square matrices that are stored row by row. They are mostly
// so small that a call of gonum would take longer to check them than this takes.
type small int

func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, entry := range a {
		sum += entry * b[i]
	}
	return sum
}

// addScaled adds c·a to dst.
func addScaled(dst []float64, c float64, a []float64) {
	if len(a) >= 16 {
		ops.MulAdd(dst[:len(a)], a, []float64{c}, dst[:len(a)])
		return
	}
	dst = dst[:len(a)]
	for i, entry := range a {
		dst[i] += c * entry
	}
}

func (s small) row(a []float64, i int) []float64 { return a[i*int(s):][:s] }

// mul sets dst to a·b, where b has any number of columns.
func (s small) mul(dst, a, b []float64) {
	d := int(s)
	width := len(dst) / d
	clear(dst)
	for i := range d {
		row := dst[i*width:][:width]
		for k, entry := range s.row(a, i) {
			addScaled(row, entry, b[k*width:][:width])
		}
	}
}

// addApplied adds c·a·v to dst.
func (s small) addApplied(dst []float64, c float64, a, v []float64) {
	for i := range dst {
		dst[i] += c * dot(s.row(a, i), v)
	}
}

// addSymmetric adds a·bᵀ, which must be symmetric, to the symmetric dst.
func (s small) addSymmetric(dst, a, b []float64) {
	d := int(s)
	for i := range d {
		for j := range i + 1 {
			dst[i*d+j] += dot(s.row(a, i), s.row(b, j))
			dst[j*d+i] = dst[i*d+j]
		}
	}
}

func (s small) transpose(dst, a []float64) {
	d := int(s)
	for i := range d {
		for j, entry := range s.row(a, i) {
			dst[j*d+i] = entry
		}
	}
}

func (s small) setIdentity(a []float64) {
	clear(a)
	for i := 0; i < len(a); i += int(s) + 1 {
		a[i] = 1
	}
}

// invertPlusIdentity sets dst to (I + a)⁻¹ by Gauss–Jordan elimination. It overwrites a.
func (s small) invertPlusIdentity(dst, a []float64) {
	d := int(s)
	s.setIdentity(dst)
	for i := range d {
		a[i*d+i]++
	}
	for j := range d {
		best := j
		for i := j + 1; i < d; i++ {
			if math.Abs(a[i*d+j]) > math.Abs(a[best*d+j]) {
				best = i
			}
		}
		left, right, scale := s.row(a, j), s.row(dst, j), 1/a[best*d+j]
		for k := range d {
			a[best*d+k], left[k] = left[k], scale*a[best*d+k]
			dst[best*d+k], right[k] = right[k], scale*dst[best*d+k]
		}
		for i := range d {
			if c := -a[i*d+j]; i != j {
				addScaled(s.row(a, i), c, left)
				addScaled(s.row(dst, i), c, right)
			}
		}
	}
}
