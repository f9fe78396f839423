package structure

// The vector-Jacobian products of solves, quadratic forms and log-determinants have closed forms,
// which cost far less than differentiating the steps of a factorisation.

// hasVJP reports whether vjp knows the gradient of the requested operation.
func (r *recorder) hasVJP() bool {
	first := r.request.Operands[0]
	for _, form := range r.request.Operands[1:] {
		if form.Kind != Dense {
			return false
		}
	}
	symmetric := first.Kind == Woodbury && first.Right == noFactor && first.Middle < 0
	switch r.request.Operation {
	case "solve":
		return symmetric
	case "logdet", "iqf":
		return symmetric || first.Kind == Dense
	case "iqf_diag":
		return (symmetric || first.Kind == Dense) && r.b.Cols == r.third().Cols
	}
	return false
}

// resultInput returns an input that is shaped like the operation's result.
func (r *recorder) resultInput() Array {
	switch r.request.Operation {
	case "solve":
		return r.input(r.b.Rows, r.b.Cols)
	case "iqf":
		return r.input(r.b.Cols, r.third().Cols)
	case "iqf_diag":
		return r.vectorInput(r.b.Cols)
	}
	return r.numberInput()
}

// vjp outputs the gradients of Σ g·result with respect to the wanted arrays.
func (r *recorder) vjp(g, result Array) {
	var gradients []Array
	switch r.request.Operation {
	case "solve":
		z := r.solved(r.a, dense(g)).Values
		gradients = append(r.expandVJP(lowRank(z, r.full(-1, z.Cols, 1), result)), z)
	case "logdet":
		gradients = r.logDetVJP(r.factor(), g)
	default:
		gradients = r.quadraticVJP(r.factor(), g)
	}
	for k, wanted := range r.request.Wanted {
		if wanted && r.err == nil {
			r.outputs = append(r.outputs, gradients[k])
		}
	}
}

// logDetVJP uses ∂ log det a / ∂a = a⁻¹.
func (r *recorder) logDetVJP(f Factorization, g Array) []Array {
	inverse := r.rescaled(opMultiply, r.FactorSolve(f, r.Identity(r.a)), g)
	if f.basis.absent() {
		return r.expandVJP(inverse)
	}
	// Multiplying Left by the inverse would cancel nearly all digits, so solve for it.
	both := r.ridgeSolveOwn(f, r.times(r.scaled(2, g), r.eye(r.a.rank())))
	if !f.oneRound || !f.exact {
		return r.woodburyVJP(r.Diag(inverse), both)
	}
	// a⁻¹D = I − a⁻¹UMUᵀ saves a product, and is as accurate if U's columns are far from dependent.
	leverages := r.columnDots(r.t(r.weighed(both)), r.t(r.a.Left))
	return r.woodburyVJP(r.over(r.minus(g, r.scaled(0.5, leverages)), r.a.Values), both)
}

// quadraticVJP uses d(bᵀa⁻¹c) = dbᵀ·y + xᵀ·dc − xᵀ·da·y, with x = a⁻¹b and y = a⁻¹c.
func (r *recorder) quadraticVJP(f Factorization, g Array) []Array {
	x, y := r.FactorSolve(f, r.b).Values, r.FactorSolve(f, r.third()).Values
	weights := diagonal(g)
	if r.request.Operation == "iqf" {
		weights = dense(g)
	}
	ofB, ofC := r.MatMul(dense(y), r.Transpose(weights)).Values, r.MatMul(dense(x), weights).Values
	if len(r.request.Operands) == 2 {
		ofB = r.plus(ofB, ofC)
		return append(r.expandVJP(lowRank(x, r.full(-0.5, x.Cols, 1), ofB)), ofB)
	}
	// A factorisation reads the symmetric part of a matrix.
	half := lowRank(x, r.full(-0.5, x.Cols, 1), ofB)
	return append(r.expandVJP(r.Add(half, r.Transpose(half))), ofB, ofC)
}

// expandVJP turns the gradient G of all entries of the first operand into those of its arrays.
func (r *recorder) expandVJP(gradient Matrix) []Array {
	if r.a.Kind == Dense {
		return []Array{r.Expand(gradient)}
	}
	return r.woodburyVJP(r.Diag(gradient), r.applied(r.Add(gradient, r.Transpose(gradient)), r.a.Left))
}

// woodburyVJP is expandVJP, given the diagonal of G and both = (G + Gᵀ)·Left.
func (r *recorder) woodburyVJP(diag, both Array) []Array {
	parts := []Array{r.unary(opToVector, diag), r.weighed(both)}
	if r.request.Operands[0].Middle == noFactor {
		return parts
	}
	return append(parts, r.unary(opToVector, r.scaled(0.5, r.columnDots(r.a.Left, both))))
}

// weighed multiplies columns by the weights of the first operand.
func (r *recorder) weighed(columns Array) Array { return r.times(columns, r.t(r.a.Middle)) }
