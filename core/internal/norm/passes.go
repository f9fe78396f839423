package norm

import (
	"cmp"
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/programcache"
)

type job uint8

// The passes over the elements take x, y, any weights or neighbours, and if scaled
// the peaks. Those over the groups take the sums and, if scaled, the peaks.
const (
	findPeaks job = iota
	addTerms
	countTies
	// backwardTerms also takes what backwardFinish gave, and any counts of ties.
	backwardTerms

	// finish gives the weighted total and the number of trusted sums, and if
	// each is set the losses. Its parameter is the weight.
	finish
	// backwardFinish also takes the losses' cotangent, and has the same parameter.
	// It gives the cotangent of each sum, times p and divided by its unit.
	backwardFinish

	addArrays
	fillArray
)

// pass describes one native program.
type pass struct {
	Norm
	job    job
	scaled bool
	each   bool
	// slopes makes those of x − y the last output of addTerms, or the last input of backwardTerms.
	slopes bool
	// single is the precision of the elements, where the sums may have another.
	single bool
	// onGrid gives a pass the neighbours, and as parameters whether they are at each axis's ends.
	onGrid bool
	// These say what x, y, the weights and the groups vary with.
	x, y, w, groups formula.Axes
	// wanted has the gradients by x, y and the weights.
	wanted [inputs]bool
}

var passes programcache.Cache[pass]

// Program builds the pass.
func (p pass) Program() *formula.Program {
	b := &builder{pass: p, g: formula.NewGraph()}
	var outputs []expr
	switch p.job {
	case addArrays:
		outputs = []expr{b.input(formula.Pairs).Add(b.input(formula.Pairs))}
	case fillArray:
		outputs = []expr{b.param().Spread(formula.Pairs, 1)}
	case finish, backwardFinish:
		outputs = b.overGroups()
	default:
		outputs = b.overElements()
	}
	return formula.NewProgram(b.params, b.arrays, outputs...)
}

type builder struct {
	pass
	g      *formula.Graph
	params []formula.Param
	arrays []expr
}

func (b *builder) input(axes formula.Axes) expr {
	b.arrays = append(b.arrays, b.g.Input(axes, 1))
	return b.arrays[len(b.arrays)-1]
}

func (b *builder) param() expr {
	b.params = append(b.params, formula.Param{Input: b.g.Input(formula.Fixed, 1)})
	return b.params[len(b.params)-1].Input
}

// element adds the inputs for x or y.
func (b *builder) element(axes formula.Axes) number {
	if b.Complex {
		return number{b.input(axes), b.input(axes)}
	}
	return number{b.input(axes)}
}

// perPart adds an input for each part of each group, or else returns nils.
func (b *builder) perPart(present bool, axes formula.Axes) []expr {
	each := make([]expr, b.parts())
	for k := range each {
		if present {
			each[k] = b.input(axes)
		}
	}
	return each
}

// point adds the inputs at one place in the arrays.
func (b *builder) point() point {
	at := point{x: b.element(b.x), y: b.element(b.y)}
	if b.Weighted {
		at.weight = b.input(b.w)
	}
	for k := 0; b.onGrid && k < b.Grid.rank(); k++ {
		at.next = append(at.next, [2]number{b.element(b.x), b.element(b.y)})
		at.previous = append(at.previous, [2]number{b.element(b.x), b.element(b.y)})
		at.isEnd = append(at.isEnd, b.param())
	}
	return at
}

func (b *builder) overElements() []expr {
	at := b.point()
	peaks := b.perPart(b.scaled, b.groups)
	cotangents := b.perPart(b.job == backwardTerms, b.groups)
	ties := b.perPart(b.job == backwardTerms && b.extreme(), b.groups)
	within, zero := formula.Pairs&^b.groups, b.g.Const(0)

	var outputs, slopes []expr
	// linearised has the gradients that the backward pass is after.
	linearised := zero
	for k, e := range b.measured(at) {
		switch size := b.signedSize(e.value); {
		case b.job == findPeaks:
			outputs = append(outputs, size.Greatest(within))
		case b.job == addTerms:
			term := b.term(e, peaks[k])
			if b.slopes && k == 0 {
				if slopes = []expr{b.termSlope(e, nil)}; !b.onGrid {
					// This takes one power for both.
					term = slopes[0].Mul(e.value)
				}
			}
			outputs = append(outputs, term.Sum(within))
		case b.job == countTies:
			outputs = append(outputs, size.IfLess(peaks[k], zero, b.g.Const(1)).Sum(within))
		case b.extreme():
			linearised = linearised.Add(size.IfLess(peaks[k], zero, size).Mul(cotangents[k].Div(ties[k])))
		default:
			// The unit never multiplies the cotangent, which could then leave the range.
			rate := b.termSlope(e, peaks[k])
			if b.slopes && k == 0 {
				rate = b.input(formula.Pairs)
			}
			linearised = linearised.Add(e.value.Mul(rate.Mul(cotangents[k]).Stop()))
			if b.wanted[ofW] {
				unit := b.unit(b.g, peaks[k])
				rate = power(e.value.Div(unit), b.Ord).Mul(cotangents[k]).Mul(unit).Times(1 / cmp.Or(b.Ord, 1))
				linearised = linearised.Add(e.weight.Mul(rate.Stop()))
			}
		}
	}
	var wanted []expr
	for k, input := range []number{at.x, at.y, {at.weight}} {
		if b.wanted[k] {
			wanted = append(wanted, input...)
		}
	}
	return slices.Concat(outputs, slopes, linearised.Gradients(b.g.Const(1), wanted...))
}

func (b *builder) overGroups() []expr {
	weight := b.param()
	sums, peaks := b.perPart(true, formula.Rows), b.perPart(b.scaled, formula.Rows)
	if b.job == backwardFinish {
		if !b.extreme() {
			weight = weight.Times(cmp.Or(b.Ord, 1))
		}
		ratio, below := b.ratio(sums, peaks)
		bySum := ratio.Gradients(b.input(formula.Rows).Mul(weight), sums...)
		if bySum[0] = bySum[0].Div(below); b.Relative {
			bySum[1] = bySum[1].Mul(b.unit(b.g, peaks[0]).Div(below)).Div(b.unit(b.g, peaks[1]))
		}
		return bySum
	}

	losses := b.loss(sums, peaks)
	total, trusted := losses.Sum(formula.Rows).Mul(weight), b.g.Const(0)
	if b.scaled || b.extreme() {
		// A mean may be finite where the sum is not.
		total = total.IfLess(b.g.Const(math.Inf(1)), total, losses.Mul(weight).Sum(formula.Rows))
	} else {
		for _, sum := range sums {
			trusted = trusted.Add(b.trusted(sum, b.single))
		}
		trusted = trusted.Sum(formula.Rows)
	}
	outputs := []expr{formula.Concat(total, trusted)}
	if b.each {
		outputs = append(outputs, losses)
	}
	return outputs
}
