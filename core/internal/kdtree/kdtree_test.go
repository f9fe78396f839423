package kdtree

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// eachCloud goes through scattered points, and points on a small grid, which tie and repeat.
func eachCloud(t *testing.T, check func(x *mat.Dense, tree *Tree)) {
	random := rand.New(rand.NewPCG(1, 2))
	draws := []func() float64{random.NormFloat64, func() float64 { return float64(random.IntN(6)) }, func() float64 { return 1 }}
	for _, draw := range draws {
		for _, shape := range [][2]int{{1, 2}, {2, 1}, {17, 2}, {130, 1}, {300, 3}} {
			x := mat.NewDense(shape[0], shape[1], nil)
			x.Apply(func(_, _ int, _ float64) float64 { return draw() }, x)
			check(x, New(t.Context(), x))
		}
	}
}

func TestEachPointIsTheFarthestFromTheEarlierOnes(t *testing.T) {
	eachCloud(t, func(x *mat.Dense, tree *Tree) {
		n := len(tree.Rows)
		order := slices.Repeat([]int{-1}, n)
		for position, rank := range tree.Ranks {
			order[rank] = int(tree.Rows[position])
		}
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(append(order, -1)))), n+1)
		distances := slices.Repeat([]float64{math.Inf(1)}, n)
		for _, row := range order {
			require.GreaterOrEqual(t, distances[row], floats.Max(distances)*(1-1e-14))
			for i := range distances {
				distances[i] = min(distances[i], floats.Distance(x.RawRowView(i), x.RawRowView(row), 2))
			}
		}
	})
}

func TestNearestAgreesWithSorting(t *testing.T) {
	eachCloud(t, func(x *mat.Dense, tree *Tree) {
		search, found := Searcher{Tree: Restore(x, tree.Rows, tree.Ranks)}, make([]int32, 7)
		for i := range tree.Rows {
			q := Query{Point: tree.Point(i), Before: int(tree.Ranks[i]) + 3, Except: []int32{int32(i), 0}}
			distance := func(position int) float64 { return floats.Distance(q.Point, x.RawRowView(int(tree.Rows[position])), 2) }
			var want, got []float64
			for j, rank := range tree.Ranks {
				if int(rank) < q.Before && j != i && j != 0 {
					want = append(want, distance(j))
				}
			}
			slices.Sort(want)
			search.Nearest(found, q)
			for _, j := range found {
				if j != None {
					got = append(got, distance(int(j)))
				}
			}
			require.InDeltaSlice(t, want[:min(len(want), len(found))], got, 1e-12)
		}
	})
}
