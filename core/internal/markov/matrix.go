package markov

import "github.com/mercer-ml/mercer/core/internal/formula"

// Vector and Matrix hold formulas of one column. A nil entry is zero, so that sparse
// matrices cost no more than their other entries.
type (
	Vector []*formula.Expr
	Matrix []Vector
)

// Times returns a·b, where nil is zero.
func Times(a, b *formula.Expr) *formula.Expr {
	if a == nil || b == nil {
		return nil
	}
	return a.Mul(b)
}

// Plus returns a + b, where nil is zero.
func Plus(a, b *formula.Expr) *formula.Expr {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return a.Add(b)
}

// Negated returns −a, where nil is zero.
func Negated(a *formula.Expr) *formula.Expr {
	if a == nil {
		return nil
	}
	return a.Neg()
}

// NewVector returns the vector with the given entries.
func NewVector(size int, entry func(i int) *formula.Expr) Vector {
	v := make(Vector, size)
	for i := range v {
		v[i] = entry(i)
	}
	return v
}

// NewMatrix returns the square matrix with the given entries.
func NewMatrix(size int, entry func(i, j int) *formula.Expr) Matrix {
	m := make(Matrix, size)
	for i := range m {
		m[i] = NewVector(size, func(j int) *formula.Expr { return entry(i, j) })
	}
	return m
}

// NewSymmetric is NewMatrix from the lower triangle, which it visits row by row.
func NewSymmetric(size int, entry func(i, j int) *formula.Expr) Matrix {
	m := Diagonal(make(Vector, size))
	for i := range m {
		for j := range i + 1 {
			m[i][j] = entry(i, j)
			m[j][i] = m[i][j]
		}
	}
	return m
}

// Diagonal returns the matrix with v on its diagonal.
func Diagonal(v Vector) Matrix {
	m := make(Matrix, len(v))
	for i := range m {
		m[i] = make(Vector, len(v))
		m[i][i] = v[i]
	}
	return m
}

// AddDot returns start + v·w.
func (v Vector) AddDot(start *formula.Expr, w Vector) *formula.Expr {
	for i := range v {
		start = Plus(start, Times(v[i], w[i]))
	}
	return start
}

// Dot returns v·w.
func (v Vector) Dot(w Vector) *formula.Expr { return v.AddDot(nil, w) }

// Scaled returns c·v.
func (v Vector) Scaled(c *formula.Expr) Vector {
	return NewVector(len(v), func(i int) *formula.Expr { return Times(v[i], c) })
}

// AddScaled returns v + c·w.
func (v Vector) AddScaled(c *formula.Expr, w Vector) Vector {
	return NewVector(len(v), func(i int) *formula.Expr { return Plus(v[i], Times(w[i], c)) })
}

// Scaled returns c·m.
func (m Matrix) Scaled(c *formula.Expr) Matrix {
	return NewMatrix(len(m), func(i, j int) *formula.Expr { return Times(m[i][j], c) })
}

// Apply returns m·v.
func (m Matrix) Apply(v Vector) Vector {
	return NewVector(len(m), func(i int) *formula.Expr { return m[i].Dot(v) })
}

// Transposed returns mᵀ.
func (m Matrix) Transposed() Matrix {
	return NewMatrix(len(m), func(i, j int) *formula.Expr { return m[j][i] })
}

// Mul returns m·other.
func (m Matrix) Mul(other Matrix) Matrix {
	columns := other.Transposed()
	return NewMatrix(len(m), func(i, j int) *formula.Expr { return m[i].Dot(columns[j]) })
}

// Lower lists the lower triangle, row by row.
func (m Matrix) Lower() (entries Vector) {
	for i, row := range m {
		entries = append(entries, row[:i+1]...)
	}
	return entries
}
