package tile

import (
	"cmp"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// underflowRadius is the r beyond which every Matérn profile rounds to zero. A
// formula may clamp r there, which the fused primitive then need not do.
const underflowRadius = 1000

// rootTerm is a part of a Matérn profile: the quadratic c[0] + c[1]·r + c[2]·r² in
// r = √s, times exp(−r) if it decays. Recognising whole profiles lets one
// primitive compute them.
type rootTerm struct {
	c      [3]float64
	degree int
	decays bool
	// r is nil in a constant, and reads counts the times that it appears.
	r     *formula.Expr
	reads int
}

// rootDecay fills in v as one primitive, if e is a whole rootTerm that decays, as
// Matérn kernels and their slopes are, and nothing else needs its root.
func (t *translator) rootDecay(e *formula.Expr, v *value) bool {
	term := t.rootTerms[e]
	if term == nil || !term.decays || term.reads != t.Uses[term.r] {
		return false
	}
	g, square := e.Graph(), term.r.Args[0].Args[0]
	scale := g.Const(1)
	if square.Op == formula.OpMul && isNumber(square.Args[1]) {
		square, scale = square.Args[0], square.Args[1]
	}
	numbers := &value{op: opConcat, width: 4}
	for _, number := range []*formula.Expr{scale, g.Const(term.c[0]), g.Const(term.c[1]), g.Const(term.c[2])} {
		if t.values[number] == nil {
			t.values[number] = t.value(number)
		}
		numbers.args = append(numbers.args, t.values[number])
	}
	v.op, v.args = opRootDecay, []*value{t.values[square], t.derive(opImport, numbers, importStage, 4)}
	return true
}

// asRootTerm reads e as a rootTerm, given the same of its arguments, or returns nil.
func (t *translator) asRootTerm(e *formula.Expr) *rootTerm {
	if c, ok := e.Constant(); ok {
		return &rootTerm{c: [3]float64{c}}
	}
	if e.Axes == formula.Fixed || e.Width != 1 || len(e.Args) == 0 {
		return nil
	}
	if root := e.Args[0]; e.Op == formula.OpMin && root.Op == formula.OpSqrt && t.Uses[root] == 1 {
		if bound, ok := e.Args[1].Constant(); ok && bound >= underflowRadius {
			return &rootTerm{c: [3]float64{0, 1}, degree: 1, r: e, reads: 1}
		}
	}
	var terms []*rootTerm
	for _, arg := range e.Args {
		term := t.rootTerms[arg]
		if term == nil || term.r != nil && term.r != arg && t.Uses[arg] != 1 {
			return nil
		}
		terms = append(terms, term)
	}
	switch a := terms[0]; {
	case e.Op == formula.OpExp && !a.decays && a.c == [3]float64{0, -1}:
		return &rootTerm{c: [3]float64{1}, decays: true, r: a.r, reads: a.reads}
	case e.Op == formula.OpAdd || e.Op == formula.OpMul:
		return a.join(e.Op, terms[1])
	}
	return nil
}

// join returns the sum or the product, if that is a rootTerm.
func (a *rootTerm) join(op formula.Op, b *rootTerm) *rootTerm {
	joined := rootTerm{decays: a.decays || b.decays, r: cmp.Or(a.r, b.r), reads: a.reads + b.reads}
	switch {
	case b.r != nil && b.r != joined.r:
		return nil
	case op == formula.OpAdd && !joined.decays:
		joined.degree = max(a.degree, b.degree)
		floats.AddTo(joined.c[:], a.c[:], b.c[:])
	case op == formula.OpMul && !(a.decays && b.decays) && a.degree+b.degree <= 2:
		joined.degree = a.degree + b.degree
		for i := range a.degree + 1 {
			floats.AddScaled(joined.c[i:], a.c[i], b.c[:3-i])
		}
	default:
		return nil
	}
	return &joined
}
