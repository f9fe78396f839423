package fit

import (
	"cmp"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// noisePin stands for the pin of the noise, which has none.
const noisePin = 0

// parameter is one of a model's, with what a fit knows of it.
type parameter struct {
	algebra.Param
	// offset is the position of its first value among the model's.
	offset int
	pin    *algebra.Pin
	role   algebra.Role
	// isUnsigned marks a variance or the like, which must not pass below zero even
	// if it starts there.
	isUnsigned bool
	// isNoise marks the noise, and the amplitude of a term that is noise.
	isNoise              bool
	isSupplied, isOfMean bool
	// isConstant marks a mean's constant term.
	isConstant bool
	// noisePower and groups are those of a [LikelihoodParam].
	noisePower float64
	groups     []int
	// variances has, for each value of a noise, that of the y which it applies to.
	variances []float64
}

// layout lists the parameters of a model.
type layout struct {
	// kernel is the expression whose arguments ofArg knows.
	kernel           *algebra.Node
	params           []parameter
	inKernel, inMean int
	// ofArg finds the parameter that an argument of a node holds.
	ofArg map[*algebra.Arg]*parameter
}

func layoutOf(model Model, supplied map[uint64]bool) (l layout) {
	l.kernel = model.Kernel
	indices := map[*algebra.Arg]int{}
	add := func(root *algebra.Node) int {
		nodes, first := algebra.Nodes(root), len(l.params)
		params, ofSlot := algebra.Params(nodes)
		for _, p := range params {
			for k, value := range p.Values {
				if !p.Fixed {
					p.Values[k] = min(max(value, p.Lower), p.Upper)
				}
			}
			l.params = append(l.params, parameter{Param: p, isOfMean: root.Mean})
		}
		for i, slot := range algebra.Slots(nodes) {
			n, p := nodes[slot.Node], &l.params[first+ofSlot[i]]
			arg, spec := &n.Args[slot.Arg], n.Spec(slot.Arg)
			indices[arg], p.pin, p.role = first+ofSlot[i], arg.Pin, spec.Role
			p.isUnsigned = p.isUnsigned || spec.Positive && !n.Mean || spec.Domain == formula.Nonnegative
			p.isNoise = !n.Mean && n.Kind == algebra.Scaled && isNoise(n)
			p.isSupplied = arg.Pin != nil && supplied[arg.Pin.ID]
			p.isConstant = n.Mean && n.Kind == algebra.Scaled && n.Kids()[0].Kind == algebra.One
		}
		return len(params)
	}
	l.inKernel, l.inMean = add(model.Kernel), add(model.Mean)
	if model.Noise != nil {
		l.params = append(l.params, parameter{Param: *model.Noise, role: algebra.Variance, isUnsigned: true, isNoise: true, isSupplied: supplied[noisePin]})
	}
	for _, p := range model.Likelihood {
		l.params = append(l.params, parameter{Param: p.Param, isNoise: p.NoisePower != 0, isSupplied: p.IsUnsaid, noisePower: p.NoisePower, groups: p.Groups})
	}
	for i := 1; i < len(l.params); i++ {
		l.params[i].offset = l.params[i-1].offset + len(l.params[i-1].Values)
	}
	l.ofArg = map[*algebra.Arg]*parameter{}
	for arg, index := range indices {
		l.ofArg[arg] = &l.params[index]
	}
	return l
}

// values returns those of all parameters, end to end.
func (l layout) values() (values []float64) {
	for _, p := range l.params {
		values = append(values, p.Values...)
	}
	return values
}

// power returns that of a noise's value which is a variance.
func (p *parameter) power() float64 { return cmp.Or(p.noisePower, 1) }

// of returns the part of a model's values that is p's.
func (p *parameter) of(values []float64) []float64 { return values[p.offset:][:len(p.Values)] }

// withValues returns a part of the kernel at other values for the whole model.
func (l layout) withValues(part *algebra.Node, values []float64) *algebra.Node {
	nodes := algebra.Nodes(part)
	params, ofSlot := algebra.Params(nodes)
	own := make([][]float64, len(params))
	for i, slot := range algebra.Slots(nodes) {
		own[ofSlot[i]] = l.ofArg[&nodes[slot.Node].Args[slot.Arg]].of(values)
	}
	return algebra.WithValues(part, slices.Concat(own...))
}
