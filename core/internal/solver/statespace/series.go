package statespace

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// series is some times in ascending order.
type series struct {
	times []float64
	// rows has the place of each among the times as they were given. It is nil if they
	// came in order.
	rows []int
}

func seriesOf(ctx context.Context, x *mat.Dense) series {
	times := x.RawMatrix().Data[:x.RawMatrix().Rows]
	if isAscending(times) {
		return series{times: times}
	}
	s := series{rows: argsort(ctx, times)}
	s.times = s.sorted(times)
	return s
}

// isAscending is slices.IsSorted without its care for NaNs, which takes as long again.
func isAscending(times []float64) bool {
	for i := 1; i < len(times); i++ {
		if times[i] < times[i-1] {
			return false
		}
	}
	return true
}

// argsort returns the stable order of finite values. It sorts by radix, since comparing a
// million times would take far longer than filtering them.
func argsort(ctx context.Context, values []float64) []int {
	const digitBits, digits = 11, 1 << 11
	// The bits of a key are in the order of the number.
	key := func(value float64) uint64 {
		bits := math.Float64bits(value)
		return bits ^ (uint64(int64(bits)>>63) | 1<<63)
	}
	n := len(values)
	keys, spareKeys, rows, spareRows := make([]uint64, n), make([]uint64, n), make([]int, n), make([]int, n)
	for i, value := range values {
		keys[i], rows[i] = key(value), i
	}
	for shift := 0; shift < 64; shift += digitBits {
		var places [digits]int
		for _, k := range keys {
			places[k>>shift%digits]++
		}
		if places[keys[0]>>shift%digits] == n {
			continue
		}
		next := 0
		for digit, count := range places {
			places[digit], next = next, next+count
		}
		for i, k := range keys {
			place := &places[k>>shift%digits]
			spareKeys[*place], spareRows[*place] = k, rows[i]
			*place++
		}
		keys, spareKeys, rows, spareRows = spareKeys, keys, spareRows, rows
		fault.Check(ctx.Err())
	}
	return rows
}

// row returns where the time at a place was given.
func (s series) row(place int) int {
	if s.rows == nil {
		return place
	}
	return s.rows[place]
}

// sorted returns values of the given rows in the series' order. It may return values itself.
func (s series) sorted(values []float64) []float64 {
	if s.rows == nil || len(values) == 1 {
		return values
	}
	sorted := make([]float64, len(values))
	for place, row := range s.rows {
		sorted[place] = values[row]
	}
	return sorted
}

// unsorted undoes sorted.
func (s series) unsorted(sorted []float64) []float64 {
	if s.rows == nil || len(sorted) == 1 {
		return sorted
	}
	values := make([]float64, len(sorted))
	for place, row := range s.rows {
		values[row] = sorted[place]
	}
	return values
}
