package fit

import (
	"hash/maphash"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

const (
	// screenRows is the size of the subset on which starts are compared.
	screenRows = 150
	// restartRows takes its place with restarts, which would otherwise all end in
	// the maximum that so few rows favour.
	restartRows = 400
	// mostGrowth bounds the ratio between the sizes of successive subsets.
	mostGrowth = 4
)

// subsetSizes returns sizes that grow geometrically from first up to n. Data of less
// than twice that size are not worth a subset.
func subsetSizes(first, n int) []int {
	if n <= 2*first {
		return []int{n}
	}
	growth := float64(n) / float64(first)
	steps := math.Ceil(math.Log(growth) / math.Log(mostGrowth))
	var sizes []int
	for k := 0.0; k < steps; k++ {
		sizes = append(sizes, int(float64(first)*math.Pow(growth, k/steps)))
	}
	return append(sizes, n)
}

// copiedRows marks each row that repeats an earlier one in both x and y, or returns nil if none
// does. Such copies would prove that there is no noise, although the rows were most likely just
// recorded twice. If some repeated x has another y, the repeats are real, and none is marked.
func copiedRows(x *mat.Dense, y []float64) (isCopy []bool) {
	if x.RawMatrix().Cols == 1 && isIncreasing(x.RawMatrix().Data) {
		return nil
	}
	first := make(map[uint64]int, len(y))
	for i := range y {
		row, hash := x.RawRowView(i), uint64(0)
		for _, v := range row {
			hash = maphash.Comparable(hashSeed, [2]uint64{hash, math.Float64bits(v + 0)})
		}
		switch earlier, isSeen := first[hash]; {
		case !isSeen || !slices.Equal(row, x.RawRowView(earlier)):
			first[hash] = i
		case y[i] != y[earlier]:
			return nil
		default:
			if isCopy == nil {
				isCopy = make([]bool, len(y))
			}
			isCopy[i] = true
		}
	}
	return isCopy
}

var hashSeed = maphash.MakeSeed()

func isIncreasing(values []float64) bool {
	for i := 1; i < len(values); i++ {
		if values[i] <= values[i-1] {
			return false
		}
	}
	return true
}

// subsetOrder lists the rows so that any number of the first make a good subset. Rows
// at random show long lengths but thin out short ones, so they alternate with the
// rows that are nearest to a few centres.
func subsetOrder(x *mat.Dense, in inputs, random []int) []int {
	const centres = 4
	n, _ := x.Dims()

	// A key is a distance above a row number. Rounding it to a few digits keeps ties,
	// as on a grid, from being broken differently in other units.
	const rowBits, keptBits = 40, 24
	keys := make([]uint64, n)
	for i := range n {
		nearest := math.Inf(1)
		for _, centre := range random[:min(centres, n)] {
			nearest = min(nearest, in.squaredDistance(x.RawRowView(i), x.RawRowView(centre)))
		}
		keys[i] = math.Float64bits(nearest)>>(64-keptBits)<<rowBits | uint64(i)
	}
	slices.Sort(keys)

	order, isTaken := make([]int, 0, n), make([]bool, n)
	for k := range n {
		for _, row := range [...]int{random[k], int(keys[k] & (1<<rowBits - 1))} {
			if !isTaken[row] {
				order, isTaken[row] = append(order, row), true
			}
		}
	}
	return order
}
