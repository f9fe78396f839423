package formula

// Fold joins one or more expressions as a balanced tree, so that rounding
// errors and depth grow with the logarithm of their number.
func Fold(exprs []*Expr, join func(a, b *Expr) *Expr) *Expr {
	if len(exprs) == 1 {
		return exprs[0]
	}
	half := (len(exprs) + 1) / 2
	return join(Fold(exprs[:half], join), Fold(exprs[half:], join))
}

// Pow returns aⁿ for n ≥ 0, by repeated squaring.
func (a *Expr) Pow(n int) *Expr {
	switch {
	case n == 0:
		return a.graph.Const(1)
	case n%2 == 1:
		return a.Pow(n - 1).Mul(a)
	}
	return a.Pow(n / 2).Square()
}
