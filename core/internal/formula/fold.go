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
