package formula

import "slices"

// Operations that rearrange the columns of a point.
const (
	OpSpread  Op = "spread"
	OpTake    Op = "take"
	OpConcat  Op = "concat"
	OpSumCols Op = "sum_cols"
)

// Spread broadcasts a to the given axes and width.
func (a *Expr) Spread(axes Axes, width int) *Expr {
	if axes |= a.Axes; a.Axes == axes && a.Width == width {
		return a
	}
	if a.Op == OpSpread {
		a = a.Args[0]
	}
	return a.graph.intern(Expr{Op: OpSpread, Args: []*Expr{a}, Axes: axes, Width: width})
}

// Take returns the given columns of a. A single column broadcasts, so it is
// its own selection.
func (a *Expr) Take(columns ...int) *Expr {
	switch {
	case a.Width == 1 || len(columns) == a.Width && slices.Equal(columns, Range(0, a.Width)):
		return a
	case a.Op == OpTake:
		return a.Args[0].Take(pick(a.Columns, columns)...)
	case a.Op == OpConcat && a.Axes == Fixed && len(columns) == 1 && len(a.Args) == 2:
		// This is how place pads, and a constant that it placed can then fold.
		if first := a.Args[0]; columns[0] >= first.Width {
			return a.Args[1].Take(columns[0] - first.Width)
		}
		return a.Args[0].Take(columns[0])
	}
	return a.graph.intern(Expr{
		Op: OpTake, Args: []*Expr{a}, Axes: a.Axes, Width: len(columns), Detail: Detail{Columns: columns},
	})
}

// Concat puts the columns of its arguments side by side.
func Concat(parts ...*Expr) *Expr {
	if len(parts) == 1 {
		return parts[0]
	}
	e := Expr{Op: OpConcat, Args: parts}
	for _, part := range parts {
		e.Axes |= part.Axes
		e.Width += part.Width
	}
	return parts[0].graph.intern(e)
}

// SumCols adds up the columns of a.
func (a *Expr) SumCols() *Expr {
	if a.Width == 1 {
		return a
	}
	return a.graph.intern(Expr{Op: OpSumCols, Args: []*Expr{a}, Axes: a.Axes, Width: 1})
}

// place adds column k of a into column columns[k] of width zeros.
func (a *Expr) place(columns []int, width int) *Expr {
	padded := Concat(a.Spread(Fixed, len(columns)), a.graph.Const(0))
	// A column that is named twice is served in a further round.
	var rounds [][]int
	served := make([]int, width)
	for k, column := range columns {
		if served[column] == len(rounds) {
			rounds = append(rounds, slices.Repeat([]int{len(columns)}, width))
		}
		rounds[served[column]][column] = k
		served[column]++
	}
	total := a.graph.Const(0)
	for _, round := range rounds {
		total = total.Add(padded.Take(round...))
	}
	return total
}

// Range lists the n columns from first on.
func Range(first, n int) []int {
	columns := make([]int, n)
	for k := range columns {
		columns[k] = first + k
	}
	return columns
}

func pick(from, positions []int) []int {
	picked := make([]int, len(positions))
	for k, position := range positions {
		picked[k] = from[position]
	}
	return picked
}

// columnsOf lists the columns of a concatenation that argument k fills.
func (e *Expr) columnsOf(k int) []int {
	first := 0
	for _, part := range e.Args[:k] {
		first += part.Width
	}
	return Range(first, e.Args[k].Width)
}

func init() {
	ops[OpSpread] = rules{
		chain:   func(_ *Expr, _ int, t *Expr) *Expr { return t },
		rebuild: func(e *Expr, args []*Expr) *Expr { return args[0].Spread(e.Axes, e.Width) },
	}
	ops[OpTake] = rules{
		jvp: func(e *Expr, _ int, t tangent) tangent {
			return tangent{t.value.Take(e.Columns...), pickMoving(t.moving, e.Columns)}
		},
		rebuild: func(e *Expr, args []*Expr) *Expr { return args[0].Take(e.Columns...) },
	}
	ops[OpConcat] = rules{
		vjp: func(e *Expr, k int, adjoint *Expr) *Expr {
			columns := e.columnsOf(k)
			return adjoint.Take(columns...).unbroadcast(e.Axes, len(columns), e.Args[k])
		},
		jvp: func(e *Expr, k int, t tangent) tangent {
			columns := e.columnsOf(k)
			return tangent{t.value.place(columns, e.Width), pick(columns, t.moving)}
		},
		rebuild: func(_ *Expr, args []*Expr) *Expr { return Concat(args...) },
	}
	ops[OpSumCols] = rules{
		vjp: func(_ *Expr, _ int, adjoint *Expr) *Expr { return adjoint },
		jvp: func(_ *Expr, _ int, t tangent) tangent {
			return tangent{t.packed().SumCols(), []int{0}}
		},
		rebuild: func(_ *Expr, args []*Expr) *Expr { return args[0].SumCols() },
	}
}
