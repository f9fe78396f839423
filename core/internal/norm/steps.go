package norm

import "github.com/mercer-ml/mercer/core/internal/formula"

// Steps are the element-wise programs from which a host can put a norm together
// with its own sums and maxima. Sizes and Terms have one for each measured vector.
type Steps struct {
	// Sizes take x, y and any weights. The maximum of a group is its peak.
	Sizes []*formula.Program
	// Terms take the same, then for each axis of a grid x and y at the next point and
	// an array that is 1 at the axis's ends, and then the peak. They are summed over a group.
	Terms []*formula.Program
	// Loss takes the sums and then the peaks. An extreme norm has no terms, and so no sums.
	Loss *formula.Program
}

// Steps returns those of n.
func (n Norm) Steps() (steps Steps) {
	b := &builder{pass: pass{Norm: n, x: formula.Pairs, y: formula.Pairs, w: formula.Pairs}, g: formula.NewGraph()}
	at := b.point()
	ofPoint := len(b.arrays)
	for range n.Grid.rank() {
		at.next = append(at.next, [2]number{b.element(b.x), b.element(b.y)})
		at.isEnd = append(at.isEnd, b.input(formula.Pairs))
	}
	elements := b.arrays[:len(b.arrays):len(b.arrays)]
	sums, peaks := b.perPart(true, formula.Pairs), b.perPart(!n.extreme(), formula.Pairs)
	for k, e := range n.measured(at) {
		steps.Sizes = append(steps.Sizes, formula.NewProgram(nil, elements[:ofPoint], n.signedSize(e.value)))
		if !n.extreme() {
			steps.Terms = append(steps.Terms, formula.NewProgram(nil, append(elements, peaks[k]), n.term(e, peaks[k])))
		}
	}
	steps.Loss = formula.NewProgram(nil, b.arrays[len(elements):], n.loss(sums, peaks))
	return steps
}
