package likelihood

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/distuv"
)

// Predictive is the distribution of one observation, whose f is normal.
type Predictive struct {
	Model
	Mean, Deviation float64
}

// nodes and weights are a Gauss–Legendre rule on [0, 1].
var nodes, weights = func() (x, w []float64) {
	x, w = make([]float64, 10), make([]float64, 10)
	quad.Legendre{}.FixedLocations(x, w, 0, 1)
	return x, w
}()

// hermiteNodes and hermiteWeights integrate a smooth function times exp(−x²).
var hermiteNodes, hermiteWeights = func() (x, w []float64) {
	x, w = make([]float64, 12), make([]float64, 12)
	quad.Hermite{}.FixedLocations(x, w, math.Inf(-1), math.Inf(1))
	return x, w
}()

// panel is a range of f, in standard deviations from its mean.
type panel struct{ from, to float64 }

// panels cuts the range up to some reach on each side. Cuts crowd around the bend of the
// likelihood of y, which may be far narrower than the normal distribution is.
func (p Predictive) panels(y, reach float64) (panels []panel) {
	cuts := []float64{-reach, -4, -2, 0, 2, 4, reach}
	centre, width := p.Bend(y, p.Values)
	centre, width = (centre-p.Mean)/p.Deviation, width/p.Deviation
	for step := max(width, 1e-12); step < 2; step *= 2.5 {
		cuts = append(cuts, centre-step, centre, centre+step)
	}
	slices.Sort(cuts)
	for k, cut := range cuts[1:] {
		if cuts[k] >= -reach && cuts[k] < cut && cut <= reach {
			panels = append(panels, panel{cuts[k], cut})
		}
	}
	return panels
}

// LogDensity returns log ∫ p(y | f)·N(f) df. The mass may lie far out in the tails
// of both, so it halves the panels until the integrand is gentle on all that matter.
func (p Predictive) LogDensity(ctx context.Context, y float64) float64 {
	const gentle, negligible, mostRounds = 4, 30, 50
	if p.Deviation == 0 {
		return p.LogDensities(ctx, []float64{y}, []float64{p.Mean})[0]
	}
	// Far from its bend, a likelihood may draw f beyond it: the rate of a count of 0 has no floor.
	centre, width := p.Bend(y, p.Values)
	open := p.panels(y, 9+min(math.Abs(centre-p.Mean)+10*width, 1e6*p.Deviation)/p.Deviation)
	// The ends of a panel show whether a peak hides beyond its outer nodes.
	probes := append(slices.Clip(nodes), 0, 1)
	terms, highest := []float64{math.Inf(-1)}, math.Inf(-1)
	for round := 0; len(open) > 0; round++ {
		var z, f []float64
		for _, span := range open {
			for _, probe := range probes {
				z = append(z, span.from+probe*(span.to-span.from))
				f = append(f, p.Mean+p.Deviation*z[len(z)-1])
			}
		}
		logs := p.LogDensities(ctx, []float64{y}, f)
		for k := range logs {
			logs[k] -= z[k] * z[k] / 2
		}
		highest = max(highest, floats.Max(logs))
		var halves []panel
		for k, span := range open {
			own := logs[k*len(probes):][:len(probes)]
			top, sum := floats.Max(own), 0.0
			if !(top > highest-negligible) {
				continue
			}
			if top-floats.Min(own) > gentle+highest-top && round < mostRounds && len(open) < 200 {
				middle := (span.from + span.to) / 2
				halves = append(halves, panel{span.from, middle}, panel{middle, span.to})
				continue
			}
			for j, weight := range weights {
				sum += weight * math.Exp(own[j]-top)
			}
			terms = append(terms, top+math.Log(sum*(span.to-span.from)))
		}
		open = halves
	}
	return floats.LogSumExp(terms) - math.Log(2*math.Pi)/2
}

// Moments returns the mean and the variance.
func (p Predictive) Moments(ctx context.Context) (mean, variance float64) {
	if p.Family.Moments != nil {
		return p.Family.Moments(p.Mean, p.Deviation*p.Deviation, p.Values)
	}
	// The rarer class has a probability that does not round to 1.
	if p.Mean > 0 {
		rare := math.Exp(p.LogDensity(ctx, 0))
		return 1 - rare, rare * (1 - rare)
	}
	rare := math.Exp(p.LogDensity(ctx, 1))
	return rare, rare * (1 - rare)
}

// cdf returns P(Y ≤ y).
func (p Predictive) cdf(y float64) float64 {
	// Dividing by the rule's own mass lets the result reach 1.
	var total, mass float64
	add := func(z, weight float64) {
		total, mass = total+weight*p.CDF(y, p.Mean+p.Deviation*z, p.Values), mass+weight
	}
	// With many data the likelihood is usually far wider than f is uncertain.
	if _, width := p.Bend(y, p.Values); width > 2*p.Deviation {
		for j, weight := range hermiteWeights {
			add(math.Sqrt2*hermiteNodes[j], weight)
		}
		return total / mass
	}
	for _, span := range p.panels(y, 7) {
		for j, weight := range weights {
			z := span.from + nodes[j]*(span.to-span.from)
			add(z, weight*(span.to-span.from)*math.Exp(-z*z/2))
		}
	}
	return total / mass
}

// Quantile returns the least y with P(Y ≤ y) ≥ probability.
func (p Predictive) Quantile(ctx context.Context, probability float64) float64 {
	if p.CDF == nil {
		if mean, _ := p.Moments(ctx); 1-mean >= probability {
			return 0
		}
		return 1
	}
	// On the scale of normal scores the distribution function is nearly straight.
	score := func(probability float64) float64 {
		return distuv.UnitNormal.Quantile(min(max(probability, 1e-300), 1-1e-16))
	}
	target := score(probability)
	excess := func(y float64) float64 { return score(p.cdf(y)) - target }
	guess := p.Family.Mean(p.Mean + p.Deviation*target)
	if p.Allows == nil {
		_, width := p.Bend(guess, p.Values)
		return root(excess, guess, 2*width*target*target+width, 1e-9*(width+p.Deviation), false)
	}
	if guess > 1e15 {
		// Chance among so many counts is below rounding.
		return math.Ceil(guess)
	}
	return root(excess, math.Floor(guess), math.Ceil(math.Sqrt(guess+1)), 1, true)
}

// root returns the least y, to a tolerance, at which a rising function is not negative. It
// brackets y by growing steps from a guess, and closes in by the Illinois method. If
// isCount is set, it tries only whole numbers from 0.
func root(excess func(float64) float64, guess, step, tolerance float64, isCount bool) float64 {
	low, atLow := guess, excess(guess)
	high, atHigh := low, atLow
	for ; atLow >= 0 && !math.IsInf(low, 0); step *= 3 {
		if isCount && low == 0 {
			return 0
		}
		if high, atHigh, low = low, atLow, low-step; isCount {
			low = max(low, 0)
		}
		atLow = excess(low)
	}
	for ; atHigh < 0 && !math.IsInf(high, 0); step *= 3 {
		low, atLow, high = high, atHigh, high+step
		atHigh = excess(high)
	}
	const mostSteps = 200
	for k, lastSide := 0, 0; k < mostSteps && high-low > max(tolerance, 1e-15*math.Abs(high)); k++ {
		y := low + (high-low)*atLow/(atLow-atHigh)
		if isCount {
			y = math.Round(y)
		}
		y = min(max(y, low+tolerance), high-tolerance)
		if at := excess(y); !isCount && math.Abs(at) < 1e-9 {
			return y
		} else if at < 0 {
			if low, atLow = y, at; lastSide < 0 {
				atHigh /= 2
			}
			lastSide = -1
		} else {
			if high, atHigh = y, at; lastSide > 0 {
				atLow /= 2
			}
			lastSide = 1
		}
	}
	return high
}
