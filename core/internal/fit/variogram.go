package fit

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// findDetail sets the detail of each column along which y varies much faster than the
// column's spread suggests, as it may along a time among other columns. Points that are
// near in all columns are then too far apart in that one to show it.
func (in inputs) findDetail(x *mat.Dense, y []float64, shuffled []int) {
	// The sill is measured one in share of the rows apart. Neighbours must differ less,
	// by more than chance would have it.
	const share, leastRows = 20, 100
	n := len(y)
	clearly := min(1-5/math.Sqrt(float64(n)), 0.85)
	if in.varying() < 2 || n < leastRows {
		return
	}
	type pair struct{ x, y float64 }
	sorted := make([]pair, n)
	for j := range in.columns {
		// Rows with equal values come in a random order, since the data's own may follow y.
		for k, row := range shuffled {
			sorted[k] = pair{x.At(row, j), y[row]}
		}
		slices.SortFunc(sorted, func(a, b pair) int { return cmp.Compare(a.x, b.x) })
		variogram := func(lag int) (distance, square float64) {
			for k := lag; k < n; k++ {
				difference := sorted[k].y - sorted[k-lag].y
				distance, square = distance+sorted[k].x-sorted[k-lag].x, square+difference*difference
			}
			return distance / float64(n-lag), square / float64(n-lag)
		}
		_, nugget := variogram(1)
		// A wave may be back in phase at any one lag.
		_, sill := variogram(n / share)
		_, other := variogram(n * 5 / (8 * share))
		if sill = math.Max(sill, other); in.columns[j].spread == 0 || !(nugget < clearly*sill) {
			continue
		}
		for lag := 2; ; lag *= 2 {
			if distance, square := variogram(lag); square > (nugget+sill)/2 || lag >= n/share {
				in.columns[j].detail = distance / in.columns[j].spread
				break
			}
		}
	}
}
