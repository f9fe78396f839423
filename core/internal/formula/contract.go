package formula

import "fmt"

// Operations that join two points, or that sum over points.
const (
	OpSqDist Op = "sq_dist"
	OpDot    Op = "dot"

	OpSum     Op = "sum"
	OpApply   Op = "apply"    // Σ g·b_c over the points of b
	OpDiffSum Op = "diff_sum" // Σ g·(a_c − b_c) over the points of b
	OpSqSum   Op = "sq_sum"   // Σ g·(a_c − b_c)² over all pairs
)

// Reduces reports whether op takes a sum or a maximum over points.
func (op Op) Reduces() bool {
	return op == OpSum || op == OpApply || op == OpDiffSum || op == OpSqSum || op == OpGreatest
}

func join(op Op, a, b *Expr, more ...*Expr) *Expr {
	if a.Width != b.Width || a.Axes == Fixed || b.Axes == Fixed {
		panic(fmt.Sprintf("formula: %s of points of widths %d and %d", op, a.Width, b.Width))
	}
	if a.Axes > b.Axes {
		a, b = b, a
	}
	return a.graph.intern(Expr{Op: op, Args: append([]*Expr{a, b}, more...), Axes: a.Axes | b.Axes, Width: 1})
}

// SqDist returns Σ_c ((a_c − b_c)·w_c)². The weights w are parameters, or nil
// for ones. They apply to differences, which keeps distant points accurate.
func SqDist(a, b, w *Expr) *Expr {
	if w == nil {
		return join(OpSqDist, a, b)
	}
	return join(OpSqDist, a, b, w.Spread(Fixed, a.Width))
}

// Dot returns Σ_c a_c·b_c.
func Dot(a, b *Expr) *Expr {
	if a.Width == 1 && b.Width == 1 || a.Axes|b.Axes != Pairs {
		return a.Mul(b).SumCols()
	}
	return join(OpDot, a, b)
}

// Sum adds up a over the given axes.
func (a *Expr) Sum(over Axes) *Expr {
	if over == Fixed {
		return a
	}
	a = a.Spread(over, a.Width)
	return a.graph.intern(Expr{Op: OpSum, Args: []*Expr{a}, Axes: a.Axes &^ over, Width: a.Width})
}

// contract sums the pairs g, times something of the points, down to axes.
func (g *Expr) contract(op Op, axes Axes, points ...*Expr) *Expr {
	args := append([]*Expr{g.Spread(Pairs, 1)}, points...)
	return g.graph.intern(Expr{Op: op, Args: args, Axes: axes, Width: points[0].Width})
}

// Apply returns Σ g·b over the points of b: the matrix g times the vectors b.
func (g *Expr) Apply(b *Expr) *Expr { return g.contract(OpApply, Pairs&^b.Axes, b) }

// columnSum is Σ g·(a − b) over all pairs, in a column of the row points a and the column points b.
type columnSum struct{ g, a, b *Expr }

// asColumnSum reads the summand of a total as a columnSum, and returns its column.
func asColumnSum(summand *Expr) (_ columnSum, column int, ok bool) {
	for k, factor := range summand.Args {
		if summand.Op != OpMul || factor.Op != OpSub {
			continue
		}
		a, b := factor.Args[0], factor.Args[1]
		if a.Op == OpTake && b.Op == OpTake && a.Axes == Rows && b.Axes == Cols &&
			a.Columns[0] == b.Columns[0] && a.Args[0].Width == b.Args[0].Width {
			return columnSum{summand.Args[1-k], a.Args[0], b.Args[0]}, a.Columns[0], true
		}
	}
	return columnSum{}, 0, false
}

// joinDifferenceSums replaces a columnSum that is taken in every column by one contraction. That
// is the gradient for the weights of a sum of differences, such as a wave's frequencies.
func joinDifferenceSums(outputs []*Expr) []*Expr {
	columns := map[columnSum]int{}
	isTotal := func(e *Expr) bool { return e.Op == OpSum && e.Axes == Fixed }
	for _, e := range Sorted(outputs...) {
		if !isTotal(e) {
			continue
		}
		if sum, _, ok := asColumnSum(e.Args[0]); ok {
			columns[sum]++
		}
	}
	if len(columns) == 0 {
		return outputs
	}
	return outputs[0].graph.Rewrite(outputs, func(e *Expr, args []*Expr) *Expr {
		if !isTotal(e) {
			return nil
		}
		sum, column, ok := asColumnSum(args[0])
		if !ok || columns[sum] < sum.a.Width {
			return nil
		}
		return sum.g.contract(OpDiffSum, Rows, sum.a, sum.b).Sum(Rows).Take(column)
	})
}

// weights returns those of a squared distance.
func (e *Expr) weights() *Expr {
	if len(e.Args) < 3 {
		return e.graph.Const(1)
	}
	return e.Args[2]
}

func vjpSqDist(e *Expr, k int, adjoint *Expr) *Expr {
	w := e.weights()
	if k == 2 {
		a, b := e.Args[0], e.Args[1]
		if e.Axes == Pairs {
			return adjoint.contract(OpSqSum, Fixed, a, b).Mul(w.Times(2))
		}
		return a.Sub(b).Square().Mul(adjoint).Sum(e.Axes).Mul(w.Times(2))
	}
	own, other := e.Args[k], e.Args[1-k]
	if e.Axes == Pairs {
		return adjoint.contract(OpDiffSum, own.Axes, own, other).Mul(w).Mul(w.Times(2))
	}
	return own.Sub(other).Mul(w).Mul(w.Times(2)).Mul(adjoint)
}

func jvpSqDist(e *Expr, k int, t tangent) tangent {
	total := e.graph.Const(0)
	for _, c := range t.moving {
		a, b, w, move := e.Args[0].Take(c), e.Args[1].Take(c), e.weights().Take(c), t.value.Take(c)
		if k == 2 {
			total = total.Add(SqDist(a, b, w).Mul(move.Div(w).Times(2)))
		} else {
			// The derivatives by a and by b share one difference.
			total = total.Add(a.Sub(b).Mul(w).Mul(move.Mul(w.Times(float64(2 - 4*k)))))
		}
	}
	return tangent{total, []int{0}}
}

func init() {
	ops[OpSqDist] = rules{vjp: vjpSqDist, jvp: jvpSqDist, rebuild: func(_ *Expr, args []*Expr) *Expr {
		return join(OpSqDist, args[0], args[1], args[2:]...)
	}}
	ops[OpDot] = rules{
		vjp: func(e *Expr, k int, adjoint *Expr) *Expr { return adjoint.Apply(e.Args[1-k]) },
		jvp: func(e *Expr, k int, t tangent) tangent {
			moved := t.packed()
			if moved.Width > 1 {
				moved = moved.Spread(e.Args[k].Axes, moved.Width)
			}
			return tangent{Dot(moved, e.Args[1-k].Take(t.moving...)), []int{0}}
		},
		rebuild: func(_ *Expr, args []*Expr) *Expr { return Dot(args[0], args[1]) },
	}
	ops[OpSum] = rules{
		vjp:     func(_ *Expr, _ int, adjoint *Expr) *Expr { return adjoint },
		rebuild: func(e *Expr, args []*Expr) *Expr { return args[0].Sum(e.Args[0].Axes &^ e.Axes) },
	}
	again := func(e *Expr, args []*Expr) *Expr { return args[0].contract(e.Op, e.Axes, args[1:]...) }
	ops[OpApply] = rules{rebuild: again, vjp: func(e *Expr, k int, adjoint *Expr) *Expr {
		adjoint = adjoint.Spread(e.Axes, e.Width)
		if k == 0 {
			return Dot(adjoint, e.Args[1])
		}
		return e.Args[0].Apply(adjoint)
	}}
	// These two appear only in gradients, which are not differentiated again.
	ops[OpDiffSum] = rules{rebuild: again}
	ops[OpSqSum] = rules{rebuild: again}
}
