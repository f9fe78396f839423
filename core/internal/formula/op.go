package formula

// Op names an operation. The names are those that a replaying host sees.
type Op string

// Leaves.
const (
	OpConst Op = "const"
	OpInput Op = "input"
	OpEye   Op = "eye"
)

// rules holds what an operation does under differentiation and rewriting.
type rules struct {
	// chain returns t·∂e/∂e.Args[k], or nil for zero. For an element-wise
	// operation, that is the rule of both forward and reverse mode.
	chain func(e *Expr, k int, t *Expr) *Expr

	// Other operations give each mode separately. vjp (the vector-Jacobian
	// product) maps the adjoint of e to that of an argument, and jvp maps an
	// argument's tangent to that of e.
	vjp func(e *Expr, k int, adjoint *Expr) *Expr
	jvp func(e *Expr, k int, t tangent) tangent

	// rebuild calls the constructor, if it does more than broadcast.
	rebuild func(e *Expr, args []*Expr) *Expr
}

var ops = map[Op]rules{}
