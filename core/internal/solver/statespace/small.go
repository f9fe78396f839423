package statespace

import "math"

// small is the size of square matrices that are stored row by row. They are mostly
// so small that a call of gonum would take longer to check them than this takes.
type small int

// vectorFrom is the length of a row that repays the call of a vector primitive.
const vectorFrom = 12

func dot(a, b []float64) (sum float64) {
	for i, entry := range a {
		sum += entry * b[i]
	}
	return sum
}

// addScaled adds c·a to dst.
func addScaled(dst []float64, c float64, a []float64) {
	for i, entry := range a {
		dst[i] += c * entry
	}
}

// addScaledLong is addScaled for rows that may be long. It takes c as a slice of one.
func addScaledLong(dst, c, a []float64) {
	if len(a) < vectorFrom {
		addScaled(dst, c[0], a)
	} else {
		ops.MulAdd(dst[:len(a)], a, c[:1], dst[:len(a)])
	}
}

func (s small) row(a []float64, i int) []float64 { return a[i*int(s):][:s] }

// mul sets dst to a·b, where b has any number of columns.
func (s small) mul(dst, a, b []float64) {
	d := int(s)
	width := len(dst) / d
	clear(dst)
	for i := range d {
		for k := range d {
			addScaledLong(dst[i*width:], a[i*d+k:], b[k*width:][:width])
		}
	}
}

// mulTransposed sets dst to a·bᵀ.
func (s small) mulTransposed(dst, a, b []float64) {
	d := int(s)
	for i := range d {
		row := s.row(a, i)
		for j := range d {
			if d < vectorFrom {
				dst[i*d+j] = dot(row, b[j*d:])
			} else {
				dst[i*d+j] = ops.Dot(row, s.row(b, j))
			}
		}
	}
}

// apply sets dst to start + c·a·v. A nil start is zero.
func (s small) apply(dst, start []float64, c float64, a, v []float64) {
	for i := range dst {
		sum := c * dot(v, a[i*int(s):])
		if start != nil {
			sum += start[i]
		}
		dst[i] = sum
	}
}

// addSymmetric adds a·bᵀ to the lower triangle of dst, and mirrors that.
func (s small) addSymmetric(dst, a, b []float64) {
	d := int(s)
	for i := range d {
		row := s.row(a, i)
		for j := range i + 1 {
			sum := dst[i*d+j] + dot(row, b[j*d:])
			dst[i*d+j], dst[j*d+i] = sum, sum
		}
	}
}

// addSymmetricPart adds (a + aᵀ)/2 to dst. Unlike one triangle of a, that has a's quadratic
// form, which may be far more accurate than its entries are.
func (s small) addSymmetricPart(dst, a []float64) {
	d := int(s)
	for i := range d {
		for j := range d {
			dst[i*d+j] += (a[i*d+j] + a[j*d+i]) / 2
		}
	}
}

// unpack sets a symmetric matrix from its lower triangle, and pack does the reverse.
func (s small) unpack(a, lower []float64) {
	for i, d, at := 0, int(s), 0; i < d; i++ {
		for j := 0; j <= i; j, at = j+1, at+1 {
			a[i*d+j], a[j*d+i] = lower[at], lower[at]
		}
	}
}

func (s small) pack(lower, a []float64) {
	for i, d, at := 0, int(s), 0; i < d; i++ {
		for j := 0; j <= i; j, at = j+1, at+1 {
			lower[at] = a[i*d+j]
		}
	}
}

func (s small) setIdentity(a []float64) {
	clear(a)
	for i := 0; i < len(a); i += int(s) + 1 {
		a[i] = 1
	}
}

// invertPlusIdentity sets dst to (I + a)⁻¹ by Gauss–Jordan elimination, and returns the
// magnitude of the determinant of I + a. It overwrites a.
func (s small) invertPlusIdentity(dst, a []float64) float64 {
	d, determinant := int(s), 1.0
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
		determinant *= math.Abs(a[best*d+j])
		left, right, scale := s.row(a, j), s.row(dst, j), 1/a[best*d+j]
		for k := range d {
			a[best*d+k], left[k] = left[k], scale*a[best*d+k]
			dst[best*d+k], right[k] = right[k], scale*dst[best*d+k]
		}
		for i := range d {
			// The pivot's column is not read again, so it can hold the multiplier.
			if c := a[i*d+j:]; i != j {
				c[0] = -c[0]
				addScaledLong(c[1:], c, left[j+1:])
				addScaledLong(dst[i*d:], c, right)
			}
		}
	}
	return determinant
}
