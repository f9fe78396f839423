package statespace

import (
	"math"
	"slices"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// programKind names a step of a recursion, as a program with a segment in each lane.
//
// All take the settings of a [scan] as parameters. A point is the time before it, its
// time, its value and its noise. Moments are a vector and then the lower triangle of a
// matrix, row by row.
type programKind int

const (
	// prior takes a time and the adjoint moments there. It gives the prior moments. Its
	// totals are the derivatives that go through those: by the parameters, and then by the time.
	prior programKind = iota
	// filter takes a point and the moments of the state, and gives the next moments. Its
	// totals are the squared Mahalanobis distance and the log-determinant.
	filter
	// summarise takes a point and a summary (see [boundaries]), and gives the next. tally also has the
	// filter's totals, but they are NaN where the noise is so small that the filter must decide.
	summarise
	tally

	// The rest take a point, the moments of the state before it, and the adjoint moments
	// after it. They give the adjoint moments before it, and then values of that point.

	// solve gives its entries of the weights K⁻¹·y and of the diagonal of K⁻¹.
	solve
	// differentiate gives its weight and the derivative by its noise. Its totals are the
	// prior's, and then the derivative by all the noise. locate also gives the derivatives
	// by its time and by the time before.
	differentiate
	locate
	// smooth gives the posterior mean and variance of the chosen addends.
	smooth
	// factorise gives its part of a [factor], and connect follows that with what smooth gives
	// and then the vectors of a [chain].
	factorise
	connect

	programKinds
)

// program is a compiled step, with the steppers that are idle.
type program struct {
	*tile.Runner
	// values counts those that it gives for each point.
	values       int
	narrow, wide sync.Pool
}

// moments are a mean and a covariance. As adjoints, they are the gradient of the log
// likelihood of later points by the mean of the state, and minus its Hessian.
type moments struct {
	vector markov.Vector
	matrix markov.Matrix
}

func (m moments) entries() markov.Vector { return slices.Concat(m.vector, m.matrix.Lower()) }

// momentsSize returns the number of entries in moments of a state.
func momentsSize(states int) int { return states * (states + 3) / 2 }

// step writes out one step of the Kalman filter, or of its adjoint, which is the modified
// Bryson–Frazier smoother. Neither inverts a matrix, so singular states do no harm.
type step struct {
	*model
	arrays markov.Vector
	// jitter is added to the noise, logDetWeight multiplies the log-determinant's share of
	// derivatives, and chosen is 1 or 0 for each addend.
	jitter, logDetWeight *formula.Expr
	chosen               markov.Vector

	noise               *formula.Expr
	previous, predicted moments
	// moved is the transition times the previous covariance.
	moved markov.Matrix
	// The innovation has this variance, and this covariance with the state.
	innovation, variance, precision *formula.Expr
	covariance, gain                markov.Vector
}

func (m *model) program(kind programKind) *program {
	m.building.Lock()
	defer m.building.Unlock()
	if m.programs[kind] != nil {
		return m.programs[kind]
	}
	setting := func(int) *formula.Expr { return m.graph.Input(formula.Fixed, 1) }
	s := &step{model: m, jitter: setting(0), logDetWeight: setting(0), chosen: markov.NewVector(len(m.addends), setting)}
	rows, totals := s.outputs(kind)
	var params []formula.Param
	for _, input := range slices.Concat(m.params, markov.Vector{s.jitter, s.logDetWeight}, s.chosen) {
		params = append(params, formula.Param{Input: input})
	}
	var outputs []*formula.Expr
	for _, row := range rows {
		outputs = append(outputs, s.orZero(row).Spread(formula.Rows, 1))
	}
	runner := tile.NewRunner(formula.NewProgram(params, s.arrays, append(outputs, totals...)...))
	m.programs[kind] = &program{Runner: runner, values: len(rows) - momentsSize(m.Size())}
	return m.programs[kind]
}

func (s *step) outputs(kind programKind) (rows, totals markov.Vector) {
	if kind == prior {
		s.arrays = markov.Vector{s.time}
		byParams, byTimes := s.derivatives(s.byCovariance(s.Covariance, s.inputMoments()))
		return moments{make(markov.Vector, s.Size()), s.Covariance}.entries(), append(byParams, byTimes[0].Sum(formula.Rows))
	}
	s.predict()
	switch kind {
	case filter:
		return s.update().entries(), s.likelihood(s.variance, leastPivot)
	case summarise:
		return s.summary(), nil
	case tally:
		return s.summary(), s.likelihood(s.noise.Add(s.jitter), leastTalliedNoise)
	}
	a := s.adjoint(s.inputMoments())
	switch rows = a.previous.entries(); kind {
	case solve:
		return append(rows, a.weight, a.precision), nil
	case differentiate, locate:
		byNoise := a.weight.Square().Sub(a.precision.Mul(s.logDetWeight)).Times(0.5)
		byParams, byTimes := s.derivatives(s.byModel(a))
		if rows = append(rows, a.weight, byNoise); kind == locate {
			rows = append(rows, byTimes...)
		}
		return rows, append(byParams, s.graph.Const(0), byNoise.Sum(formula.Rows))
	case smooth:
		return append(rows, s.posterior(a)[:2]...), nil
	}
	if rows = slices.Concat(rows, markov.Vector{s.variance}, s.gain, s.factorEntries()); kind == connect {
		rows = append(rows, s.posterior(a)...)
	}
	return rows, nil
}

func (s *step) orZero(e *formula.Expr) *formula.Expr { return markov.Plus(s.graph.Const(0), e) }

func (s *step) input(int) *formula.Expr {
	s.arrays = append(s.arrays, s.graph.Input(formula.Rows, 1))
	return s.arrays[len(s.arrays)-1]
}

func (s *step) inputMoments() moments {
	vector := markov.NewVector(s.Size(), s.input)
	return moments{vector, markov.NewSymmetric(s.Size(), func(int, int) *formula.Expr { return s.input(0) })}
}

// predict takes a point and the previous state, and carries the state to the point.
func (s *step) predict() {
	s.arrays = markov.Vector{s.before, s.time}
	value := s.input(0)
	s.noise, s.previous = s.input(0), s.inputMoments()
	s.moved = s.Transition.Mul(s.previous.matrix)
	s.predicted = moments{
		s.Transition.Apply(s.previous.vector),
		markov.NewSymmetric(s.Size(), func(i, j int) *formula.Expr { return s.moved[i].AddDot(s.Noise[i][j], s.Transition[j]) }),
	}
	s.covariance = s.predicted.matrix.Apply(s.Observation)
	s.variance = s.Observation.AddDot(s.noise.Add(s.jitter), s.covariance)
	s.innovation, s.precision = value.Sub(s.Observation.Dot(s.predicted.vector)), s.variance.Inv()
	s.gain = s.covariance.Scaled(s.precision)
}

// loss returns minus the gain, since a product can be added in one operation but not subtracted.
func (s *step) loss() markov.Vector { return s.covariance.Scaled(s.precision.Neg()) }

// kept returns 1 less the pivot's gain, without the cancellation.
func (s *step) kept() *formula.Expr {
	return s.noise.IfLess(s.graph.Const(math.Inf(1)), s.noise.Add(s.jitter).Mul(s.precision), s.graph.Const(1))
}

// update returns the state given the point. Infinite noise leaves it as it was predicted.
func (s *step) update() moments {
	loss := s.loss()
	return moments{
		s.predicted.vector.AddScaled(s.innovation.Mul(s.precision), s.covariance),
		markov.NewSymmetric(s.Size(), func(i, j int) *formula.Expr {
			if i == s.pivot || j == s.pivot {
				return markov.Times(s.predicted.matrix[i][j], s.kept())
			}
			return markov.Plus(s.predicted.matrix[i][j], markov.Times(loss[i], s.covariance[j]))
		}),
	}
}

// likelihood returns the totals of the filter. The second is NaN unless some variance is
// above a share of the prior's at every point.
func (s *step) likelihood(checked *formula.Expr, share float64) markov.Vector {
	g := s.graph
	floor := s.Observation.Dot(s.Covariance.Apply(s.Observation)).Times(share)
	pivot := s.noise.IfLess(g.Const(math.Inf(1)), floor.IfLess(checked, s.variance, g.Const(-1)), g.Const(1))
	return markov.Vector{s.innovation.Mul(s.precision).Mul(s.innovation).Sum(formula.Rows), pivot.Log().Sum(formula.Rows)}
}

// These are shares of a prior variance. Below leastPivot, what is left of it counts as zero.
// With noise above leastTalliedNoise, no pivot comes near that, and joins lose few digits.
const leastPivot, leastTalliedNoise = 0x1p-46, 0x1p-24

// summary follows the filter with how its mean depends on the mean that it started from,
// and with the adjoint moments at that start.
func (s *step) summary() markov.Vector {
	response := s.Transition.Mul(markov.NewMatrix(s.Size(), func(int, int) *formula.Expr { return s.input(0) }))
	start, seen := s.inputMoments(), response.Transposed().Apply(s.Observation)
	entries, loss, weighted := s.update().entries(), s.loss(), seen.Scaled(s.precision)
	for i, row := range response {
		if i == s.pivot {
			entries = append(entries, row.Scaled(s.kept())...)
		} else {
			entries = append(entries, row.AddScaled(loss[i], seen)...)
		}
	}
	return append(entries, moments{
		start.vector.AddScaled(s.innovation, weighted),
		markov.NewSymmetric(s.Size(), func(i, j int) *formula.Expr { return weighted[i].Mul(seen[j]).Add(start.matrix[i][j]) }),
	}.entries()...)
}

// adjoints are those of the predicted and the previous state, with the point's own.
type adjoints struct {
	predicted, previous moments
	// weight is the point's entry of K⁻¹·y, and precision that of the diagonal of K⁻¹.
	weight, precision *formula.Expr
	// byValue is the derivative of the predicted adjoint vector by the point's value.
	byValue markov.Vector
}

func (s *step) adjoint(after moments) (a adjoints) {
	h, loss := s.Observation, s.loss()
	product := after.matrix.Apply(loss)
	a.weight, a.precision = loss.AddDot(s.innovation.Mul(s.precision), after.vector), loss.AddDot(s.precision, product)
	a.byValue = product.AddScaled(a.precision, h)
	a.predicted = moments{
		after.vector.AddScaled(a.weight, h),
		markov.NewSymmetric(s.Size(), func(i, j int) *formula.Expr {
			return markov.Vector{h[i], h[j]}.AddDot(after.matrix[i][j], markov.Vector{a.byValue[j], product[i]})
		}),
	}
	if p := s.pivot; p >= 0 {
		// The same, from the one column in which the update differs from the identity.
		column := slices.Clone(loss)
		column[p] = s.kept()
		cross := after.matrix.Apply(column)
		cross[p] = column.AddDot(s.precision, cross)
		a.predicted.vector[p] = column.AddDot(s.innovation.Mul(s.precision), after.vector)
		for i, entry := range cross {
			a.predicted.matrix[i][p], a.predicted.matrix[p][i] = entry, entry
		}
	}
	back := s.Transition.Transposed()
	half := back.Mul(a.predicted.matrix)
	a.previous = moments{
		back.Apply(a.predicted.vector),
		markov.NewSymmetric(s.Size(), func(i, j int) *formula.Expr { return half[i].Dot(back[j]) }),
	}
	return a
}

// contraction is a sum of the model's entries, each times its cotangent.
type contraction []*formula.Expr

// add includes an entry, unless it is constant. Cotangents are built only if they are needed.
func (c *contraction) add(entry *formula.Expr, cotangent func() *formula.Expr) {
	if entry != nil && entry.Op != formula.OpConst {
		*c = append(*c, cotangent().Stop().Mul(entry))
	}
}

// derivatives returns those of a contraction by the parameters, summed over the lanes, and
// by the time and the time before.
func (s *step) derivatives(c contraction) (byParams, byTimes markov.Vector) {
	total := formula.Fold(append(c, s.graph.Const(0)), (*formula.Expr).Add)
	all := total.Gradients(s.graph.Const(1), append(markov.Vector{s.time, s.before}, s.params...)...)
	return all[2:], all[:2]
}

// byCovariance contracts a part of the covariance of a state that has the given adjoint.
func (s *step) byCovariance(covariance markov.Matrix, adjoint moments) (c contraction) {
	for i, row := range covariance {
		for j, entry := range row[:i+1] {
			c.add(entry, func() *formula.Expr {
				twice := adjoint.vector[i].Mul(adjoint.vector[j]).Add(adjoint.matrix[i][j].Mul(s.logDetWeight.Neg()))
				if i == j {
					return twice.Times(0.5)
				}
				return twice
			})
		}
	}
	return c
}

// byModel contracts all of the model at a step.
func (s *step) byModel(a adjoints) contraction {
	c, minusWeight, moved := s.byCovariance(s.Noise, a.predicted), s.logDetWeight.Neg(), s.moved.Transposed()
	smoothed := func(state, adjoint moments, i int) *formula.Expr {
		return state.matrix[i].AddDot(state.vector[i], adjoint.vector)
	}
	for i, row := range s.Transition {
		for j, entry := range row {
			c.add(entry, func() *formula.Expr {
				return a.predicted.vector[i].Mul(smoothed(s.previous, a.previous, j)).Add(a.predicted.matrix[i].Dot(moved[j]).Mul(minusWeight))
			})
		}
		c.add(s.Observation[i], func() *formula.Expr {
			return a.weight.Mul(smoothed(s.predicted, a.predicted, i)).Add(s.predicted.matrix[i].Dot(a.byValue).Mul(minusWeight))
		})
	}
	return c
}

// posterior returns the mean and variance of the chosen addends, and the vectors of a [chain].
func (s *step) posterior(a adjoints) markov.Vector {
	h := make(markov.Vector, s.Size())
	for k, addend := range s.addends {
		h = h.AddScaled(s.chosen[k], addend)
	}
	forward := s.predicted.matrix.Apply(h)
	backward := h.AddScaled(s.graph.Const(-1), a.predicted.matrix.Apply(forward))
	mean := h.AddDot(forward.Dot(a.predicted.vector), s.predicted.vector)
	return slices.Concat(markov.Vector{mean, forward.Dot(backward)}, forward, backward)
}

// factorEntries lists the distinct formulas in the transition and the observation.
func (m *model) factorEntries() (entries markov.Vector) {
	for _, entry := range slices.Concat(append(slices.Clone(m.Transition), m.Observation)...) {
		if entry != nil && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}
