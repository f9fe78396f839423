package kdtree

import (
	"context"
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// ordering is a max-min order in the making. The tree is its priority queue too.
type ordering struct {
	*Tree
	// distances has the squared distance from each position to the nearest point that
	// has been taken, or −1 once it has been taken itself.
	distances []float64
	// farthest has the greatest of those in each node.
	farthest []candidate
}

type candidate struct {
	distance float64
	position int
}

// maxMinRanks starts at the point nearest the centre, and then always takes the point
// that is farthest from those it has taken (Guinness 2018).
func (t *Tree) maxMinRanks(ctx context.Context) []int32 {
	n := len(t.Rows)
	o := ordering{t, slices.Repeat([]float64{math.Inf(1)}, n), slices.Repeat([]candidate{{math.Inf(1), 0}}, 2*t.leaves)}
	ranks, next := make([]int32, n), t.mostCentral()
	for rank := range n {
		// The first steps take the longest.
		if rank%1024 == 0 || rank < 64 {
			fault.Check(ctx.Err())
		}
		ranks[next], o.distances[next] = int32(rank), -1
		o.update(1, next, 0, n)
		next = o.farthest[1].position
	}
	return ranks
}

func (t *Tree) mostCentral() int {
	centre := make([]float64, t.width)
	for c, side := range t.box(1) {
		centre[c] = side.low/2 + side.high/2
	}
	best := candidate{math.Inf(1), 0}
	for position := range t.Rows {
		if distance := squaredDistance(centre, t.Point(position)); distance < best.distance {
			best = candidate{distance, position}
		}
	}
	return best.position
}

// update brings a node, which holds the positions from first to last, up to date with
// a point that has been taken.
func (o *ordering) update(node, taken, first, last int) {
	point := o.Point(taken)
	if node >= o.leaves {
		best := candidate{-1, first}
		for position := first; position < last; position++ {
			distance := min(o.distances[position], squaredDistance(point, o.points[position*len(point):]))
			if o.distances[position] = distance; distance > best.distance {
				best = candidate{distance, position}
			}
		}
		o.farthest[node] = best
		return
	}
	_, middle := span(2*node, len(o.Rows))
	if first <= taken && taken < middle || o.squaredDistanceToBox(point, 2*node) < o.farthest[2*node].distance {
		o.update(2*node, taken, first, middle)
	}
	if middle <= taken && taken < last || o.squaredDistanceToBox(point, 2*node+1) < o.farthest[2*node+1].distance {
		o.update(2*node+1, taken, middle, last)
	}
	if o.farthest[node] = o.farthest[2*node]; o.farthest[2*node+1].distance > o.farthest[node].distance {
		o.farthest[node] = o.farthest[2*node+1]
	}
}
