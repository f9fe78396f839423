package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// schedule is a program's instructions, by stage, with their buffers assigned.
type schedule struct {
	swapped bool
	code    [stages][]*value
	// sums lists the values that must start from zero, by their home.
	sums [stages][]*value
	// pairStores are the outputs that a symmetric program mirrors.
	pairStores []*value
	// columns is how many columns of scratch each stage needs for each point.
	columns [stages]int
	// cost is the estimated nanoseconds for each point or pair.
	cost  [stages]float64
	slots int
	// widest is the most columns that any value has, and widestPanel any panel.
	widest, widestPanel int
	// wide counts the distances that are taken a block at a time.
	wide int
	// spreads counts the numbers of column points that are spread over pairs.
	spreads int
	// mirrorsItself is whether a symmetric formula gives the same bits on both
	// sides of the diagonal.
	mirrorsItself bool
	// These two say what would notice if batches were joined.
	hasEye, keepsBatches bool
	// streams is whether the work is reading arrays of pairs, and not joining points.
	streams, readsPairs, draws bool
}

func newSchedule(p *formula.Program, swap bool) *schedule {
	order := ordered(translate(p, swap))
	s := &schedule{swapped: swap, slots: len(order)}
	pinned := map[*value]bool{}
	for slot, v := range order {
		v.slot = slot
		s.code[v.runs] = append(s.code[v.runs], v)
		if v.runs != v.home {
			s.sums[v.home] = append(s.sums[v.home], v)
			pinned[v] = true
		}
		breadth := v.width
		for _, arg := range v.args {
			arg.uses++
			arg.readWhole = arg.readWhole || !v.op.elementwise() || v.op == opRootDecay
			pinned[arg] = pinned[arg] || arg.home != v.runs
			if arg.home != importStage {
				breadth = max(breadth, arg.width)
			}
		}
		s.cost[v.runs] += v.op.cost() * float64(breadth)
		s.widest = max(s.widest, breadth)
		switch v.op {
		case opPack:
			s.widestPanel = max(s.widestPanel, breadth)
		case opWideSqDist:
			v.operand = s.wide
			s.wide++
		case opEye:
			s.hasEye = true
		case opUniform, opNormal, opGreatestGap, opRowGreatest, opColGreatest:
			s.keepsBatches = true
		}
	}
	uses := func(op opcode) bool {
		return slices.ContainsFunc(s.code[pairStage], func(v *value) bool { return v.op == op })
	}
	// A gradient must number its draws as its value does, which may not stream.
	s.readsPairs, s.draws = uses(opLoad), uses(opUniform) || uses(opNormal)
	s.streams = s.readsPairs && !p.Symmetric && s.widestPanel == 0 && s.wide == 0 && !s.draws
	s.mirrorsItself = isFunctionOfDistance(s.code[pairStage])
	for _, v := range order {
		if v.op == opStore && v.args[0].op.elementwise() && v.args[0].uses == 1 {
			v.args[0].output = v
		}
		if v.op == opStore && v.home == pairStage {
			s.pairStores = append(s.pairStores, v)
		}
	}
	// Sums come first in their scratch, so that one call clears them all.
	for home, sums := range s.sums {
		for _, v := range sums {
			v.place = s.columns[home]
			s.columns[home] += v.width
		}
	}
	s.keepSpreadCols(pinned)
	for home := range stages {
		s.code[home] = formChains(s.code[home], pinned)
		s.assignBuffers(home, pinned)
		s.code[home] = slices.DeleteFunc(s.code[home], func(v *value) bool { return v.linked })
	}
	return s
}

// mostKept bounds what kept buffers take of the level-1 cache.
const mostKept = 4

// keepSpreadCols saves spreading the same column points for each tile, if they are few.
func (s *schedule) keepSpreadCols(pinned map[*value]bool) {
	spreads := slices.DeleteFunc(slices.Clone(s.code[pairStage]), func(v *value) bool { return v.op != opSpreadCols })
	s.spreads = len(spreads)
	for _, v := range spreads[:min(s.spreads, mostKept)] {
		v.kept, pinned[v] = true, true
	}
}

// ordered lists the stores and all that they need. It finishes one output before
// it starts the next, and the deepest argument first, so that a long sum and its
// gradient need few buffers.
func ordered(stores []*value) []*value {
	for _, v := range formula.PostOrder(stores, func(v *value) []*value { return v.args }) {
		for _, arg := range v.args {
			v.depth = max(v.depth, arg.depth+1)
		}
	}
	return formula.PostOrder(stores, func(v *value) []*value {
		if v.op == opConcat {
			return v.args
		}
		return slices.SortedStableFunc(slices.Values(v.args), func(a, b *value) int { return b.depth - a.depth })
	})
}

// isFunctionOfDistance reports whether code sees its points through one distance alone.
func isFunctionOfDistance(code []*value) bool {
	distances := 0
	for _, v := range code {
		if v.op == opPairSqDist {
			distances++
		} else if !v.op.elementwise() && v.op != opEye && v.op != opStore {
			return false
		}
	}
	return distances == 1
}

// assignBuffers reuses a buffer once its last reader has run, unless it is
// pinned: needed by another stage.
func (s *schedule) assignBuffers(home stage, pinned map[*value]bool) {
	free := map[int][]int{}
	release := func(v *value) {
		for _, arg := range v.args {
			if arg.uses--; arg.uses == 0 && !pinned[arg] && !arg.transient {
				free[arg.width] = append(free[arg.width], arg.place)
			}
		}
	}
	for _, v := range s.code[home] {
		// An element-wise operation can work in place. In the float64 stages a
		// narrower operand may broadcast, but it then has another free list.
		if v.op.elementwise() {
			release(v)
		}
		if v.home == home && v.op != opStore && !v.transient {
			if places := free[v.width]; len(places) > 0 && !v.kept {
				v.place, free[v.width] = places[len(places)-1], places[:len(places)-1]
			} else {
				v.place = s.columns[home]
				s.columns[home] += v.width
			}
		}
		if !v.op.elementwise() {
			release(v)
		}
	}
}

// summed is how many columns of home's scratch hold sums.
func (s *schedule) summed(home stage) int {
	sums := s.sums[home]
	if len(sums) == 0 {
		return 0
	}
	return sums[len(sums)-1].place + sums[len(sums)-1].width
}
