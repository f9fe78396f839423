package norm

import (
	"cmp"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/programcache"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

type job uint8

const (
	// These take a part's elements, any weights, and where they need them the peaks.
	findPeaks job = iota
	addTerms
	// storeSlopes is addTerms that also gives the slopes.
	storeSlopes
	countTies
	// These also take the cotangents of the sums.
	writeGradients
	writeGradientsByWeights

	// finishValues takes the groups' sums and if scaled their peaks, and gives the losses.
	// finishGradients also takes the losses' cotangents and their weight, and first gives
	// the cotangent of each sum, times p and divided by its unit.
	finishValues
	finishGradients
	jobs
)

// pass describes one element-wise program.
type pass struct {
	Norm
	job    job
	scaled bool
}

var passes programcache.Cache[pass]

// mappers are a worker's programs, plain and scaled, each made on first use.
type mappers[T simd.Float] [jobs][2]*tile.Mapper[T]

func mapperOf[M, T, S simd.Float](known *mappers[M], r *run[T, S], j job, scaled bool) *tile.Mapper[M] {
	mapper := &known[j][0]
	if scaled {
		mapper = &known[j][1]
	}
	if *mapper == nil {
		*mapper = tile.NewMapper[M](passes.Of(pass{r.Norm, j, scaled}))
	}
	return *mapper
}

// Program builds the pass.
func (p pass) Program() *formula.Program {
	in := &inputList{g: formula.NewGraph(), axes: formula.Rows}
	build := p.overElements
	if p.job >= finishValues {
		build = p.overGroups
	}
	outputs := build(in)
	for k := range outputs {
		outputs[k] = outputs[k].Spread(formula.Rows, 1)
	}
	return formula.NewProgram(nil, in.arrays, outputs...)
}

// inputList declares the arrays of a program, in order.
type inputList struct {
	g      *formula.Graph
	axes   formula.Axes
	arrays []expr
}

func (in *inputList) add() expr {
	in.arrays = append(in.arrays, in.g.Input(in.axes, 1))
	return in.arrays[len(in.arrays)-1]
}

// addIf adds n inputs, or else returns as many nils.
func (in *inputList) addIf(present bool, n int) []expr {
	added := make([]expr, n)
	for k := 0; present && k < n; k++ {
		added[k] = in.add()
	}
	return added
}

func (p pass) overElements(in *inputList) []expr {
	var wanted, difference number
	for range p.components() {
		a, b := in.add(), in.add()
		wanted, difference = append(wanted, a), append(difference, a.Sub(b))
	}
	weight := in.addIf(p.Weighted, 1)[0]
	peak := in.addIf(p.scaled || p.extreme() && p.job != findPeaks, 1)[0]
	e, zero, one := p.entry(difference, weight), in.g.Const(0), in.g.Const(1)
	size := p.signedSize(e.value)
	switch p.job {
	case findPeaks:
		return []expr{size}
	case addTerms:
		return []expr{p.term(e, peak)}
	case storeSlopes:
		// This takes one power for both.
		slope := p.termSlope(e, nil)
		return []expr{slope.Mul(e.value), slope}
	case countTies:
		return []expr{size.IfLess(peak, zero, one)}
	}

	// linearised has the gradients that the backward pass is after.
	factor, linearised := in.add(), zero
	if p.extreme() {
		linearised = size.IfLess(peak, zero, size).Mul(factor)
	} else {
		// The unit never multiplies the cotangent, which could then leave the range.
		unit := p.unit(in.g, peak)
		byWeight := power(e.value.Div(unit), p.Ord).Mul(factor).Mul(unit).Times(1 / cmp.Or(p.Ord, 1))
		linearised = e.value.Mul(p.termSlope(e, peak).Mul(factor).Stop()).Add(e.weight.Mul(byWeight.Stop()))
	}
	if p.job == writeGradientsByWeights {
		wanted = append(wanted, weight)
	}
	return linearised.Gradients(one, wanted...)
}

func (p pass) overGroups(in *inputList) []expr {
	sums, peaks := in.addIf(true, p.parts()), in.addIf(p.scaled, p.parts())
	values := []expr{p.loss(sums, peaks)}
	if p.job == finishValues {
		return values
	}
	cotangent, weight := in.add(), in.add()
	if !p.extreme() {
		weight = weight.Times(cmp.Or(p.Ord, 1))
	}
	ratio, below := p.ratio(sums, peaks)
	bySum := ratio.Gradients(cotangent.Mul(weight), sums...)
	if bySum[0] = bySum[0].Div(below); p.Relative {
		bySum[1] = bySum[1].Mul(p.unit(in.g, peaks[0]).Div(below)).Div(p.unit(in.g, peaks[1]))
	}
	return slices.Concat(bySum, values)
}
