package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/simd"
)

// A cheap operation by itself spends its time on loads, a store and the call.
// So neighbours form a chain, in which each result stays in registers for the next.

// chainSteps gives an operation's step, by the argument that the chain has in hand.
var chainSteps = map[opcode][]simd.ChainStep{
	opAdd: {simd.StepAdd, simd.StepAdd}, opSub: {simd.StepSub, simd.StepSubFrom},
	opMul: {simd.StepMul, simd.StepMul}, opDiv: {simd.StepDiv, simd.StepDivInto},
	opMin: {simd.StepMin, simd.StepMin}, opMax: {simd.StepMax, simd.StepMax},
	opAbs: {simd.StepAbs}, opRound: {simd.StepRound}, opSqrt: {simd.StepSqrt}, opIfLess: {simd.StepIfLess},
	opMulAdd: {simd.StepMulAdd, simd.StepMulAdd, simd.StepAddProduct},
}

const (
	// longestChain keeps a chain's branches predictable.
	longestChain = 24
	// mostOvertaking bounds the buffers that are held longer for a chain's sake.
	mostOvertaking = 3
)

// chain is what the last value of a chain runs, in place of its own operation.
type chain struct {
	code []int
	// stored lists the earlier values that need their buffers.
	stored []*value
}

// formChains reorders code so that its chains are long, and marks them.
func formChains(code []*value, pinned map[*value]bool) (ordered []*value) {
	var links []*value
	overtaking := 0
	finish := func() {
		if len(links) > 1 {
			link(links, pinned)
		}
		ordered, links, overtaking = append(ordered, links...), links[:0], 0
	}
	for _, v := range code {
		if chainSteps[v.op] != nil {
			if len(links) > 0 && links[0].width != v.width {
				finish()
			}
			if links = append(links, v); v.output != nil || len(links) == longestChain {
				finish()
			}
			continue
		}
		waits := slices.ContainsFunc(v.args, func(arg *value) bool { return slices.Contains(links, arg) })
		if waits || overtaking == mostOvertaking {
			finish()
		} else if len(links) > 0 && v.runs == v.home && v.home > importStage {
			overtaking++
		}
		ordered = append(ordered, v)
	}
	finish()
	return ordered
}

func link(links []*value, pinned map[*value]bool) {
	c := new(chain)
	var held *value
	for _, v := range links {
		steps := chainSteps[v.op]
		position := slices.Index(v.args[:len(steps)], held)
		reads := 0
		if position >= 0 {
			reads = 1
		}
		step, others := steps[max(position, 0)], slices.Delete(slices.Clone(v.args), max(position, 0), max(position, 0)+1)
		if v.op == opMul && v.args[0] == v.args[1] {
			step, others, reads = simd.StepSquare, nil, 2*reads
		}
		if held != nil {
			held.linked, held.transient = true, held.uses == reads && !pinned[held]
			if !held.transient {
				c.code, c.stored = append(c.code, simd.StepStore, held.slot), append(c.stored, held)
			}
		}
		if position < 0 {
			c.code = append(c.code, simd.StepLoad, v.args[0].slot)
		}
		c.code = append(c.code, step)
		for _, other := range others {
			c.code = append(c.code, other.slot)
		}
		held = v
	}
	held.chain = c
}
