package kdtree

import (
	"math"
	"slices"
)

// None stands for a neighbour that does not exist.
const None = -1

// Query asks for the points nearest to Point.
type Query struct {
	Point []float64
	// Before limits it to the points of lower rank.
	Before int
	// Except lists positions to pass over.
	Except []int32
}

// Searcher finds neighbours in a tree. It serves one goroutine.
type Searcher struct {
	*Tree
	query Query
	// positions and distances are the nearest so far, in order, and bound is the last distance.
	positions []int32
	distances []float64
	bound     float64
}

// Nearest fills positions with those of the nearest points, nearest first. If there
// are too few, the rest are None.
func (s *Searcher) Nearest(positions []int32, q Query) {
	if len(positions) == 0 {
		return
	}
	s.query, s.positions, s.bound = q, positions, math.Inf(1)
	s.distances = slices.Grow(s.distances[:0], len(positions))
	s.visit(1)
	for k := len(s.distances); k < len(positions); k++ {
		positions[k] = None
	}
}

func (s *Searcher) visit(node int) {
	if node >= s.leaves {
		s.scan(span(node, len(s.Rows)))
		return
	}
	near, far := 2*node, 2*node+1
	toNear, toFar := s.boundOn(near), s.boundOn(far)
	if toFar < toNear {
		near, far, toNear, toFar = far, near, toFar, toNear
	}
	if toNear < s.bound {
		s.visit(near)
	}
	if toFar < s.bound {
		s.visit(far)
	}
}

// boundOn is infinite for a node with no point that comes early enough.
func (s *Searcher) boundOn(node int) float64 {
	if int(s.firstRanks[node]) >= s.query.Before {
		return math.Inf(1)
	}
	return s.squaredDistanceToBox(s.query.Point, node)
}

func (s *Searcher) scan(first, last int) {
	point := s.query.Point
	for position := first; position < last; position++ {
		if int(s.Ranks[position]) >= s.query.Before {
			continue
		}
		distance := squaredDistance(point, s.points[position*len(point):])
		if distance >= s.bound || slices.Contains(s.query.Except, int32(position)) {
			continue
		}
		if len(s.distances) < len(s.positions) {
			s.distances = append(s.distances, 0)
		}
		distances, positions := s.distances, s.positions
		k := len(distances) - 1
		for ; k > 0 && distances[k-1] > distance; k-- {
			distances[k], positions[k] = distances[k-1], positions[k-1]
		}
		distances[k], positions[k] = distance, int32(position)
		if len(distances) == len(positions) {
			s.bound = distances[len(distances)-1]
		}
	}
}
