package structure

// rules are the operations that a Request may name.
var rules = map[string]func(r *recorder) Matrix{
	"add":       func(r *recorder) Matrix { return r.Add(r.a, r.b) },
	"subtract":  func(r *recorder) Matrix { return r.Subtract(r.a, r.b) },
	"multiply":  func(r *recorder) Matrix { return r.Multiply(r.a, r.b) },
	"divide":    func(r *recorder) Matrix { return r.Divide(r.a, r.b) },
	"matmul":    func(r *recorder) Matrix { return r.MatMul(r.a, r.b) },
	"negative":  func(r *recorder) Matrix { return r.Scale(r.a, -1) },
	"power":     func(r *recorder) Matrix { return r.Power(r.a, r.request.Number) },
	"transpose": func(r *recorder) Matrix { return r.Transpose(r.a) },
	"eye":       func(r *recorder) Matrix { return r.Identity(r.a) },

	"beside":     func(r *recorder) Matrix { return r.Beside(r.a, r.b) },
	"above":      func(r *recorder) Matrix { return r.Above(r.a, r.b) },
	"block_diag": func(r *recorder) Matrix { return r.BlockDiagonal(r.a, r.b) },
	"submatrix":  func(r *recorder) Matrix { return r.Submatrix(r.a, r.b.Values) },

	"dense":       func(r *recorder) Matrix { return array(r.Expand(r.a)) },
	"diag":        func(r *recorder) Matrix { return r.vector(r.Diag(r.unexpanded())) },
	"trace":       func(r *recorder) Matrix { return r.scalar(r.Trace(r.a)) },
	"sum":         func(r *recorder) Matrix { return r.scalar(r.Sum(r.a)) },
	"column_sums": func(r *recorder) Matrix { return r.vector(r.ColumnSums(r.a)) },
	"row_sums":    func(r *recorder) Matrix { return r.vector(r.ColumnSums(r.Transpose(r.a))) },
	"matmul_diag": func(r *recorder) Matrix { return r.vector(r.MatMulDiag(r.a, r.b)) },
	"block":       func(r *recorder) Matrix { return array(r.Block(r.unexpanded(), r.b.Values, r.c.Values)) },
	"entries":     func(r *recorder) Matrix { return r.vector(r.Entries(r.unexpanded(), r.b.Values, r.c.Values)) },

	"solve":    func(r *recorder) Matrix { return r.solved(r.a, r.b) },
	"inv":      func(r *recorder) Matrix { return r.solved(r.a, r.Identity(r.a)) },
	"pd_inv":   func(r *recorder) Matrix { return r.checkedSolve(r.a, r.factor(), r.Identity(r.a)) },
	"pd_solve": func(r *recorder) Matrix { return r.checkedSolve(r.a, r.factor(), r.b) },
	"whiten":   func(r *recorder) Matrix { return array(r.Expand(r.Whiten(r.factor(), r.b))) },
	"iqf":      func(r *recorder) Matrix { return r.quadratic(r.factor(), r.b, r.third(), r.MatMul) },
	"iqf_diag": func(r *recorder) Matrix {
		product := func(x, y Matrix) Matrix { return dense(r.MatMulDiag(x, y)) }
		return r.vector(r.quadratic(r.factor(), r.b, r.third(), product).Values)
	},
	// The trace of a⁻¹b.
	"ratio": func(r *recorder) Matrix { return r.scalar(r.Trace(r.checkedSolve(r.a, r.factor(), r.b))) },
	"cholesky": func(r *recorder) Matrix {
		if r.a.stored() {
			return r.factor().Root
		}
		return r.Cholesky(r.a, r.jitters())
	},
	"logdet": func(r *recorder) Matrix {
		if kind := r.a.Kind; (kind == Lower || kind == Upper) && r.square(r.a) {
			return r.scalar(r.sumOfLogs(r.abs(r.Diag(r.a))))
		}
		return r.scalar(r.FactorLogDet(r.factor()))
	},
}

func array(a Array) Matrix                { return filled(plain, a) }
func (r *recorder) vector(a Array) Matrix { return array(r.unary(opToVector, a)) }
func (r *recorder) scalar(a Array) Matrix { return array(r.unary(opToNumber, a)) }

// unexpanded returns the first operand in a form whose entries are computed one by one.
func (r *recorder) unexpanded() Matrix {
	if root := r.given.Root.Values; r.request.Operands[0].Kind == factored {
		return r.Checked(lowRank(root, Array{}, root))
	}
	return r.a
}

// third returns the last operand of a quadratic form, which defaults to the one before.
func (r *recorder) third() Matrix {
	if len(r.request.Operands) == 2 {
		return r.b
	}
	return r.c
}
