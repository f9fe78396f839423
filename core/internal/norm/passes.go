package norm

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/plans"
)

type job uint8

// The passes over the elements take x, y and, if scaled, the peaks. Those over
// the groups take the sums and, if scaled, the peaks.
const (
	findPeaks job = iota
	addTerms
	countTies
	// pullTerms also takes what pullFinish gave, and any counts of ties.
	pullTerms

	// finish gives the weighted total and the number of trusted sums, and if
	// each is set the losses. Its parameter is the weight.
	finish
	// pullFinish also takes the losses' cotangent, and has the same parameter.
	// It gives the cotangent of each sum, times p and divided by its unit.
	pullFinish

	addArrays
	fillArray
)

// pass describes one native program.
type pass struct {
	Norm
	job    job
	scaled bool
	each   bool
	// slopes makes those of x − y the last output of addTerms, or the last input of pullTerms.
	slopes bool
	// single is the precision of the elements, where the sums may have another.
	single bool
	// These say what x, y and the groups vary with.
	x, y, groups formula.Axes
	wantX, wantY bool
}

var passes plans.Cache[pass]

// Program builds the pass.
func (p pass) Program() *formula.Program {
	b := &builder{pass: p, g: formula.NewGraph()}
	var outputs []expr
	switch p.job {
	case addArrays:
		outputs = []expr{b.input(formula.Pairs).Add(b.input(formula.Pairs))}
	case fillArray:
		outputs = []expr{b.param().Spread(formula.Pairs, 1)}
	case finish, pullFinish:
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
	inputs := make([]expr, b.parts())
	for k := range inputs {
		if present {
			inputs[k] = b.input(axes)
		}
	}
	return inputs
}

func (b *builder) overElements() []expr {
	x, y := b.element(b.x), b.element(b.y)
	peaks := b.perPart(b.scaled, b.groups)
	cotangents := b.perPart(b.job == pullTerms, b.groups)
	ties := b.perPart(b.job == pullTerms && b.extreme(), b.groups)
	within, zero := formula.Pairs&^b.groups, b.g.Const(0)

	var outputs, slopes []expr
	pulled := zero
	for k, d := range b.measured(x, y) {
		d = d.Spread(formula.Pairs, 1)
		switch size := b.signedSize(d); {
		case b.job == findPeaks:
			outputs = append(outputs, size.Greatest(within))
		case b.job == addTerms && b.slopes && k == 0:
			slopes = []expr{slope(d, b.Ord)}
			outputs = append(outputs, slopes[0].Mul(d).Sum(within))
		case b.job == addTerms:
			outputs = append(outputs, b.term(d, peaks[k]).Sum(within))
		case b.job == countTies:
			outputs = append(outputs, size.IfLess(peaks[k], zero, b.g.Const(1)).Sum(within))
		case b.extreme():
			pulled = pulled.Add(size.IfLess(peaks[k], zero, size).Mul(cotangents[k].Div(ties[k])))
		case b.slopes && k == 0:
			pulled = d.Mul(b.input(formula.Pairs).Mul(cotangents[k]).Stop())
		default:
			// The unit never multiplies the cotangent, which could then leave the range.
			rate := slope(d.Div(b.unit(b.g, peaks[k])), b.Ord).Mul(cotangents[k])
			pulled = pulled.Add(d.Mul(rate.Stop()))
		}
	}
	var wanted []expr
	if b.wantX {
		wanted = append(wanted, x...)
	}
	if b.wantY {
		wanted = append(wanted, y...)
	}
	return slices.Concat(outputs, slopes, pulled.Gradients(b.g.Const(1), wanted...))
}

func (b *builder) overGroups() []expr {
	weight := b.param()
	sums, peaks := b.perPart(true, formula.Rows), b.perPart(b.scaled, formula.Rows)
	if b.job == pullFinish {
		if !b.extreme() {
			weight = weight.Times(b.Ord)
		}
		pulled := b.loss(sums, make([]expr, 2)).Gradients(b.input(formula.Rows).Mul(weight), sums...)
		if b.Relative {
			above, below := b.unit(b.g, peaks[0]), b.unit(b.g, peaks[1])
			pulled[0], pulled[1] = pulled[0].Div(below), pulled[1].Mul(above.Div(below)).Div(below)
		}
		return pulled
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
