package fit

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
)

const (
	// screenRows is the size of the subset on which starts are compared.
	screenRows = 200
	// mostGrowth bounds the ratio between the sizes of successive subsets.
	mostGrowth = 4
)

// subsetSizes returns sizes that grow geometrically up to n. Small data are not worth a subset.
func subsetSizes(n int) []int {
	if 2*n <= 3*screenRows {
		return []int{n}
	}
	growth := float64(n) / screenRows
	steps := math.Ceil(math.Log(growth) / math.Log(mostGrowth))
	var sizes []int
	for k := 0.0; k < steps; k++ {
		sizes = append(sizes, int(screenRows*math.Pow(growth, k/steps)))
	}
	return append(sizes, n)
}

// subsetOrder lists the rows so that any number of the first make a good subset. Rows
// at random show long lengths but thin out short ones, so they alternate with the
// rows that are nearest to a few centres.
func subsetOrder(x *mat.Dense, in inputs) []int {
	const centres = 4
	n, _ := x.Dims()
	random := rand.New(rand.NewPCG(0, 0)).Perm(n)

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
