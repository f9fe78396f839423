package lower

import (
	"cmp"
	"slices"
)

// unmet is a width that no array has.
const unmet = -1

// stage orders the steps by how many calls of points lie behind them, and ends each such
// stage with an Expect step. The calls of one stage are independent, so a sum of many
// functions needs one new plan, and not one for each wrong guess.
func (c *compiler) stage() {
	steps := c.plan.Steps
	// depth[r] is the first stage that may read register r.
	depth, stageOf, order := make([]int, Given+len(steps)), make([]int, len(steps)), make([]int, len(steps))
	for k, step := range steps {
		for _, input := range step.Inputs {
			stageOf[k] = max(stageOf[k], depth[input])
		}
		order[k], depth[Given+k] = k, stageOf[k]+min(c.expected[Given+k], 1)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(stageOf[a], stageOf[b]) })

	renamed := append([]int{X, Y, V, Probe}, make([]int, len(steps))...)
	c.plan.Steps = nil
	var expect Step
	for position, k := range order {
		for i, input := range steps[k].Inputs {
			steps[k].Inputs[i] = renamed[input]
		}
		renamed[Given+k] = c.addStep(steps[k])
		if width := c.expected[Given+k]; width > 0 {
			expect.Inputs, expect.Expect = append(expect.Inputs, renamed[Given+k]), append(expect.Expect, width)
		}
		if expect.Inputs != nil && (position == len(order)-1 || stageOf[order[position+1]] > stageOf[k]) {
			c.addStep(expect)
			expect = Step{}
		}
	}
	r := &c.plan.Result
	for _, register := range []*int{&r.Array, &r.Constant, &r.Diagonal, &r.Left, &r.Right, &r.Weights} {
		*register = renamed[*register]
	}
}

// markActive finds the registers that depend on something whose gradient is wanted.
func (p *Plan) markActive(wanted Wanted) {
	if wanted == Nothing {
		return
	}
	active := []bool{X: wanted == Inputs, Y: wanted == Inputs, Probe: false}
	for k := range p.Steps {
		step := &p.Steps[k]
		for i, input := range step.Inputs {
			if active[input] {
				step.Active = append(step.Active, i)
			}
		}
		active = append(active, len(step.Params)+len(step.Active) > 0)
	}
}
