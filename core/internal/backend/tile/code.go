package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// executable is a program's instructions, by stage, with their buffers assigned.
type executable struct {
	swapped bool
	// conditions are the pairs of parameters whose order chooses between branches.
	conditions [][2]*value
	code       [stages][]*value
	// sums lists the values that must start from zero, by their home.
	sums [stages][]*value
	// pairStores are the outputs that a symmetric program mirrors.
	pairStores []*value
	// columns is how many columns of scratch each stage needs for each point.
	columns [stages]int
	// gridColumns is how many of the pair stage's columns a grid fills.
	gridColumns int
	// cost is the estimated nanoseconds for each point or pair.
	cost  [stages]float64
	slots int
	// widest is the most columns that any value has, and widestPanel any panel.
	widest, widestPanel int
	// wide counts the distances that are taken a block at a time.
	wide int
	// spreads counts the numbers of points that are spread over pairs.
	spreads int
	// A symmetric formula gives the same bits on both sides of the diagonal if it is a function
	// of one distance, or if it treats its first two arrays alike and these are the same.
	ofOneDistance, treatsAlike bool
	// hasEye and draws mark instructions that depend on a point's number or
	// batch, so that batches cannot be merged into one run of points.
	hasEye, draws bool
	// streams is whether the time goes into reading arrays of pairs, and not into
	// distances. readsPairs is whether there are any.
	streams, readsPairs bool
	// trimmable is whether a tile may stop at the diagonal. Then each is computed by itself, and
	// the only sums are totals, which get the other half from the mirror image of an input.
	trimmable bool
}

func compile(p *formula.Program, which variant) *executable {
	stores, conditions := translate(p, which)
	order := schedule.Order(stores, argsOf, func(v *value) bool { return v.op == opConcat })
	s := &executable{swapped: which.swap, slots: len(order), conditions: conditions}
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
			arg.readWhole = arg.readWhole || !v.op.fitsGrid()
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
		case opSpreadRows, opSpreadCols:
			s.spreads++
		case opEye:
			s.hasEye = true
		case opUniform, opNormal:
			s.draws = true
		}
	}
	uses := func(op opcode) bool {
		return slices.ContainsFunc(s.code[pairStage], func(v *value) bool { return v.op == op })
	}
	s.readsPairs = uses(opLoad)
	needsAllPairs := func(v *value) bool { return v.runs != v.home && (v.home != totalStage || !s.readsPairs) }
	s.trimmable = s.wide == 0 && !s.draws && !slices.ContainsFunc(s.code[pairStage], needsAllPairs)
	// A gradient must number its draws as its value does, which may not stream.
	s.streams = s.readsPairs && !p.Symmetric && s.widestPanel == 0 && s.wide == 0 && !s.draws &&
		!(uses(opSpreadRows) && uses(opSpreadCols))
	s.ofOneDistance, s.treatsAlike = symmetries(s.code[pairStage])
	for _, v := range order {
		if v.op == opStore && v.args[0].op.elementwise() && v.args[0].uses == 1 {
			v.args[0].output = v
		}
		if v.op == opStore && v.home == pairStage {
			s.pairStores = append(s.pairStores, v)
		}
	}
	// Sums come first in their scratch, so that a task's totals can be added to them in one run.
	for home, sums := range s.sums {
		for _, v := range sums {
			v.place = s.columns[home]
			s.columns[home] += v.width
		}
	}
	for home := range stages {
		s.code[home] = formChains(s.code[home], pinned)
		s.assignBuffers(home, pinned)
		s.code[home] = slices.DeleteFunc(s.code[home], func(v *value) bool { return v.linked })
	}
	return s
}

func argsOf(v *value) []*value { return v.args }

// symmetries reports whether code sees its points through one distance alone, and
// whether it sees them only through symmetric operations on twins.
func symmetries(code []*value) (ofOneDistance, treatsAlike bool) {
	distances, others, known := 0, 0, map[[2]*value]bool{}
	treatsAlike = true
	for _, v := range code {
		args := v.args
		switch {
		case v.op == opPairSqDist:
			distances, treatsAlike = distances+1, treatsAlike && areTwins(args[0], args[1].args[0], known)
		case v.op == opPairDot:
			others, treatsAlike = others+1, treatsAlike && areTwins(args[0], args[1].args[0], known)
		case v.op == opMulOverlap && !args[0].isSpread() && args[1].isSpread() && args[2].isSpread():
			others, treatsAlike = others+1, treatsAlike && areTwins(args[1].args[0], args[2].args[0], known)
		case v.isSpread(), v.op == opEye:
		case !v.op.elementwise() && v.op != opStore, slices.ContainsFunc(args, (*value).isSpread):
			return false, false
		}
	}
	return distances == 1 && others == 0, treatsAlike
}

// areTwins reports whether the same steps lead from the first array to a, and from the second to b.
func areTwins(a, b *value, known map[[2]*value]bool) bool {
	if a.op == opLoad || a.home == importStage {
		return a.op == b.op && (a.home == importStage && a == b || a.op == opLoad && a.operand == 0 && b.operand == 1)
	}
	pair := [2]*value{a, b}
	known[pair] = known[pair] || a.op == b.op && a.width == b.width && slices.Equal(a.columns, b.columns) &&
		(a.op.elementwise() || a.op == opTake || a.op == opRepeatRow) &&
		slices.EqualFunc(a.args, b.args, func(a, b *value) bool { return areTwins(a, b, known) })
	return known[pair]
}

// assignBuffers reuses a buffer once its last reader has run, unless it is
// pinned: needed by another stage.
func (s *executable) assignBuffers(home stage, pinned map[*value]bool) {
	// Buffers that a grid hardly touches are kept apart, so that the others stay few.
	type class struct {
		width int
		idle  bool
	}
	classOf := func(v *value) class { return class{v.width, v.isImplicit() || v.inGrid && v.local} }
	free := map[class][]int{}
	var finished []*value
	release := func() {
		for _, arg := range finished {
			if !pinned[arg] && !arg.transient {
				free[classOf(arg)] = append(free[classOf(arg)], arg.place)
			}
		}
		finished = finished[:0]
	}
	for k, last := range schedule.LastUses(s.code[home], argsOf) {
		v := s.code[home][k]
		finished = append(finished, last...)
		// An element-wise operation can work in place, unless in a grid. In the float64 stages a
		// narrower operand may broadcast, but it then has another free list.
		if v.op.elementwise() && !v.inGrid {
			release()
		}
		if v.home == home && v.op != opStore && !v.transient {
			if places := free[classOf(v)]; len(places) > 0 {
				v.place, free[classOf(v)] = places[len(places)-1], places[:len(places)-1]
			} else {
				v.place = s.columns[home]
				s.columns[home] += v.width
				if home == pairStage && !classOf(v).idle {
					s.gridColumns++
				}
			}
		}
		if !v.inGrid || !v.linked {
			release()
		}
	}
}

// summed is how many columns of home's scratch hold sums.
func (s *executable) summed(home stage) int {
	sums := s.sums[home]
	if len(sums) == 0 {
		return 0
	}
	return sums[len(sums)-1].place + sums[len(sums)-1].width
}
