package fit

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/kernel"
)

// recipe says how to take a start from the data.
type recipe struct {
	// keepsGiven sets only the parameters that the fit supplied.
	keepsGiven bool
	// Lengths lie between the width of the data, at 0, and the spacing of its points,
	// at 1. They go from first to last along the kernel, so that like terms start unlike.
	first, last float64
	// usesDetail gives each column that has any detail that length instead.
	usesDetail bool
	// choice picks among the likely periods and locations. The first is the likeliest.
	choice int
	// noiseShare is the share of the variance that starts as noise.
	noiseShare float64
}

// starts returns distinct values to search from.
func (f *Fit) starts() (starts [][]float64) {
	recipes := []recipe{
		{first: 0, last: 0.15, noiseShare: 0.1},
		{first: 0, last: 0.15, noiseShare: 0.1, usesDetail: true},
		{first: 0.5, last: 0.7, noiseShare: 0.05},
		{first: 1, last: 0, noiseShare: 0.02},
	}
	if f.count(algebra.Length) > 1 {
		recipes = append(recipes, recipe{first: 0, last: 1, noiseShare: 0.02})
	}
	if f.count(algebra.Period)+f.count(algebra.Frequency)+f.count(algebra.AngularFrequency)+f.count(algebra.Location) > 0 {
		for choice := 1; choice < choices; choice++ {
			recipes = append(recipes, recipe{first: 0, last: 0.5, choice: choice, noiseShare: 0.1})
		}
	}
	for _, r := range recipes {
		if start := f.start(r); !slices.ContainsFunc(starts, func(other []float64) bool { return slices.Equal(start, other) }) {
			starts = append(starts, start)
		}
	}
	return starts
}

// count returns how many of the kernel's tuned parameters have a role.
func (f *Fit) count(role algebra.Role) (count int) {
	for _, p := range f.params[:f.inKernel] {
		if p.role == role && !p.Fixed {
			count++
		}
	}
	return count
}

// starter follows a recipe through a kernel.
type starter struct {
	*Fit
	recipe
	values []float64
	isSet  map[*parameter]bool
	// lengths and waves count the lengths and the periodic parts that have been set.
	lengths, waves, allLengths int
}

// start returns the model's values by a recipe.
func (f *Fit) start(r recipe) []float64 {
	s := &starter{Fit: f, recipe: r, values: f.values(), isSet: map[*parameter]bool{}, allLengths: f.count(algebra.Length)}
	s.calibrate(s.kernel, f.inputs, s.visit(s.kernel, f.inputs), f.variance)
	for i := range f.params[f.inKernel:] {
		switch p := &f.params[f.inKernel+i]; {
		case s.mayChange(p) && p.isConstant:
			p.of(s.values)[0] = f.centre
		case s.mayChange(p) && p.isNoise:
			for k := range p.Values {
				p.of(s.values)[k] = p.noiseAt(k, r.noiseShare)
			}
		}
	}
	return s.values
}

func (s *starter) mayChange(p *parameter) bool {
	return p != nil && !p.Fixed && (p.isSupplied || !s.keepsGiven)
}

// visit sets the parameters of n from its inputs. It returns amplitudes that n
// is proportional to, for the caller to calibrate.
func (s *starter) visit(n *algebra.Node, in inputs) (amplitudes []*parameter) {
	if n.IsConditioned() {
		return nil
	}
	own := in
	for k := range n.Args {
		if n.Spec(k).Role == algebra.Column {
			own = in.selected(n.Args[k].Int())
		}
	}
	for k := range n.Args {
		p := s.ofArg[&n.Args[k]]
		// A negative scale is part of the kernel's design.
		if !s.mayChange(p) || s.isSet[p] || p.isUnsigned && p.Values[0] < 0 {
			continue
		}
		if s.isSet[p] = true; p.role.Power() != 0 {
			amplitudes = append(amplitudes, p)
		}
		s.set(p, own, n.Args[0].Width())
	}
	if len(n.Args) > 0 && n.Kind.Kids > 0 {
		arg := n.Args[0]
		if p := s.ofArg[&n.Args[0]]; p != nil {
			arg.Values = p.of(s.values)
		}
		in = in.below(s.ctx, n, &arg)
	}

	operands := n.Kids()
	if n.Kind == algebra.Sum || n.Kind == algebra.Product {
		operands = n.Operands(n.Kind)
	}
	for _, operand := range operands {
		found := s.visit(operand, in)
		switch {
		case isAdditive(n) && isNoise(operand):
			s.calibrate(operand, in, found, s.noiseShare*float64(len(operands)-1))
		case isAdditive(n) || len(amplitudes) > 0:
			s.calibrate(operand, in, found, 1)
		}
		if isAdditive(n) || len(amplitudes) == 0 {
			amplitudes = append(amplitudes, found...)
		}
	}
	return amplitudes
}

// set gives p its values. An amplitude gets neutral ones. A table has some rows.
func (s *starter) set(p *parameter, in inputs, rows int) {
	values := p.of(s.values)
	switch p.role {
	case algebra.Variance, algebra.Precision:
		copy(values, slices.Repeat([]float64{1}, len(values)))
	case algebra.Loading:
		// Equal loadings would stay equal, and zeros are a saddle.
		random := rand.New(rand.NewPCG(0, 0))
		for k := range values {
			values[k] = 0.5 + random.Float64()
		}
	case algebra.Length:
		s.setLengths(p, values, in)
		s.lengths++
	case algebra.Bandwidth:
		for row := range slices.Chunk(values, len(values)/rows) {
			for k := range row {
				if length := s.length(in, k, len(row)); length > 0 {
					row[k] = 1 / (2 * math.Pi * length)
				}
			}
		}
	case algebra.Period:
		s.setFrequencies(values, in, func(frequency float64) float64 { return 1 / frequency })
	case algebra.Frequency:
		width := len(values) / rows
		for k, row := range slices.Collect(slices.Chunk(values, width)) {
			// A periodogram ignores trends, so every other choice keeps the last of several rows for them.
			if isTrend := k > 0 && k == rows-1 && s.choice%2 == 0; !isTrend {
				s.setFrequencies(row, in, func(frequency float64) float64 { return frequency })
				continue
			}
			for j := range row {
				if length := s.length(in, j, width); length > 0 {
					row[j] = 0.05 / length
				}
			}
		}
	case algebra.AngularFrequency:
		s.setFrequencies(values, in, func(frequency float64) float64 { return 2 * math.Pi * frequency })
	case algebra.Quality:
		// Starts with long lengths ring for some cycles, and those with short ones are overdamped.
		values[0] = 10 * math.Pow(0.04, s.first)
	case algebra.Location:
		for k := range values {
			quantile := [choices]float64{0.5, 0.25, 0.75, 0.1, 0.9}[s.choice]
			values[k] = stat.Quantile(quantile, stat.Empirical, slices.Sorted(slices.Values(in.columns[k].sample)), nil)
		}
	case algebra.Steepness:
		if spread := in.columns[0].spread; spread > 0 {
			values[0] = 10 / spread
		}
	}
	for k := range values {
		values[k] = min(max(values[k], p.Lower), p.Upper)
	}
}

func (s *starter) setLengths(p *parameter, values []float64, in inputs) {
	position := s.first
	if s.allLengths > 1 {
		position += (s.last - s.first) * float64(s.lengths) / float64(s.allLengths-1)
	}
	factor := 1.0
	if position > 0 && in.varying() > 0 {
		// The shortest length spans a few points. On a circle, it gives a few harmonics.
		shortest := 0.4
		if !in.isCircular {
			shortest = min(2*in.spacing()/math.Sqrt(float64(in.varying())), 0.125)
		}
		factor = math.Pow(shortest, position)
	}
	for k := range values {
		if length := s.length(in, k, len(values)); length > 0 {
			values[k] = factor * length
			if c := in.columns[k]; s.usesDetail && c.detail > 0 {
				values[k] = c.detail * c.spread
			}
		} else if p.isSupplied {
			values[k] = endless
		}
	}
}

// length returns the longest length to start from, for column k of some number: one
// at which two random points are still well correlated. It is 0 for a constant column.
func (s *starter) length(in inputs, k, of int) (length float64) {
	if in.isCircular {
		return math.Sqrt(float64(len(in.columns)) / 2)
	}
	if of > 1 {
		return 2 * in.columns[k].spread * math.Sqrt(float64(in.varying()))
	}
	for _, c := range in.columns {
		length = math.Hypot(length, 2*c.spread)
	}
	return length
}

// calibrate changes amplitudes so that the mean variance of n is a target.
func (s *starter) calibrate(n *algebra.Node, in inputs, amplitudes []*parameter, target float64) {
	if len(amplitudes) == 0 {
		return
	}
	factor := target / s.varianceOf(s.withValues(n, s.values), in)
	if !(factor > 0 && factor < math.MaxFloat64) {
		return
	}
	for _, p := range amplitudes {
		values := p.of(s.values)
		for k := range values {
			values[k] = min(max(values[k]*math.Pow(factor, 1/p.role.Power()), p.Lower), p.Upper)
		}
	}
}

// varianceOf returns the mean of k(x, x) over a sample.
func (f *Fit) varianceOf(k *algebra.Node, in inputs) float64 {
	variances := fault.Must(kernel.Kernel(evaluate.Of(k)).Elwise(f.ctx, in.points(screenRows), nil))
	return floats.Sum(variances) / float64(len(variances))
}
