package difference

import "math"

// A result that misses its tolerance still stands if its error is at most acceptable times
// itself, or no more than noise in the function's last noisyDigits would cause.
const acceptable, noisyDigits = 1e-3, 2e-7

const epsilon = 0x1p-52

// sums are taken over the corners of one level.
type sums struct {
	// quotient is the central difference.
	quotient float64
	// variation is the sum of |f − f(centre)|, and magnitude that of |f|.
	variation, magnitude float64
	// sensitivity is how far quotient moves if every f changes by its own size, and
	// steepness if it changes by its distance from f(centre).
	sensitivity, steepness float64
}

// estimate is the search for one number.
type estimate struct {
	sums
	// earlier has the quotient and variation of the two levels before, the older first.
	earlier [2]struct{ quotient, variation float64 }
	// extrapolated is the latest extrapolation, and firstSensitivity that of level 0.
	extrapolated, firstSensitivity float64

	// value is the best extrapolation so far, if found is set. reach is the variation of its finest level.
	value, error, reach float64
	found               bool
	// accurate says that its error is acceptable, and resolved that its steps were
	// short enough to follow the function.
	accurate, resolved bool
	// size is |x|, for the coordinate x that the last partial moves.
	size float64
	// A settled estimate is final, and a closed one gains nothing more from this sweep.
	settled, closed bool
}

func (e *estimate) add(weight, value, centre, scale float64) {
	if math.IsNaN(centre - centre) {
		// What has no value has no derivative.
		e.value, e.settled, e.closed = math.NaN(), true, true
	}
	change := weight * (value - centre)
	// Subnormal numbers round as coarsely as the least normal one.
	size := math.Abs(weight) * (math.Abs(value) + math.Abs(centre) + 0x1p-1022)
	e.quotient += change * scale
	e.variation += math.Abs(change)
	e.magnitude += size
	e.sensitivity += size * scale
	e.steepness += math.Abs(change) * scale
}

// endLevel extrapolates from the last three of the levels that a sweep has taken.
func (e *estimate) endLevel(taken int, upward bool, step float64) {
	now, older, middle := e.sums, e.earlier[0], e.earlier[1]
	e.sums, e.earlier[0] = sums{}, middle
	e.earlier[1].quotient, e.earlier[1].variation = now.quotient, now.variation
	if taken == 1 && !upward && !math.IsNaN(now.sensitivity) {
		e.firstSensitivity = now.sensitivity
	}
	if e.closed || taken < 3 {
		return
	}
	coarse, fine, sensitivity, toInput := older, e.earlier[1], now.sensitivity, now.steepness*e.size/step
	if upward {
		coarse, fine, sensitivity, toInput = fine, coarse, sensitivity*ratio*ratio, toInput*ratio*ratio
	} else if fine.variation == 0 && middle.variation > 0 && e.accurate {
		// The steps have fallen below the function's own precision, where it looks flat.
		e.closed = true
		return
	}

	// The error of a central difference is a series in the square of its step.
	const r2, r4 = ratio * ratio, ratio * ratio * ratio * ratio
	a, b := (r2*middle.quotient-coarse.quotient)/(r2-1), (r2*fine.quotient-middle.quotient)/(r2-1)
	value, rounding := (r4*b-a)/(r4-1), epsilon*sensitivity/2
	err := math.Abs(b-a) + rounding
	if change := math.Abs(value - e.extrapolated); taken > 3 && change > err {
		err = change
	}
	e.extrapolated = value

	accurate := err <= acceptable*math.Abs(value) || err <= noisyDigits*max(sensitivity, e.firstSensitivity)
	// Most functions round their input too, as in ω·x. That counts against short steps, where
	// errors can agree by chance, but never against the function.
	err, rounding = err+epsilon*toInput/2, rounding+epsilon*toInput/2
	// Steps that jump over a narrow peak, or over whole periods, do not shrink the variation.
	resolved := fine.variation <= coarse.variation/2+4*epsilon*now.magnitude
	if !upward && e.resolved && fine.variation > e.reach+4*epsilon*now.magnitude {
		// Shorter steps vary more than the best ones did, so those looked smooth by chance.
		e.accurate, e.resolved = false, false
	}
	if upward && e.accurate && e.resolved && math.Abs(value-e.value) > 16*(err+e.error)+acceptable*math.Abs(e.value) {
		// Longer steps may refine what short ones found, but not overrule it.
		e.closed = true
		return
	}
	if upward {
		e.closed = e.found && !(err < 4*e.error) || math.IsNaN(err)
	} else {
		e.closed = e.accurate && e.resolved && rounding >= e.error
	}
	merit, toBeat := rank(accurate, resolved), rank(e.accurate, e.resolved)
	if !math.IsNaN(err) && (!e.found || merit > toBeat || merit == toBeat && err < e.error) {
		e.value, e.error, e.reach = value, err, fine.variation
		e.found, e.accurate, e.resolved = true, accurate, resolved
	}
}

// rank orders extrapolations before their errors do, which mean little for unresolved ones.
func rank(accurate, resolved bool) int {
	switch {
	case accurate && resolved:
		return 2
	case accurate:
		return 1
	}
	return 0
}

// settle ends the search if the error is small beside the value, or negligible beside the
// greatest derivative of the call. In the second case a far point still tries longer steps.
func (e *estimate) settle(tolerance, greatest float64, upward bool) {
	negligible := e.error <= tolerance*greatest/100
	switch {
	case !e.resolved:
	case e.error <= tolerance*math.Abs(e.value) || negligible && e.size <= farOut:
		e.settled, e.closed = true, true
	case negligible:
		e.accurate, e.closed = true, e.closed || !upward
	}
}
