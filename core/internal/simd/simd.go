// Package simd holds the vector primitives that formula programs run on.
//
// Each algorithm is written once, in the gen module, and emitted for every
// precision and instruction set, portable Go included.
//
// Primitives trust their callers and check no lengths. They accept any
// alignment and any length, zero included, and touch no memory outside the
// elements that their documentation names.
package simd

//go:generate go run -C gen .

// Float is a precision that the primitives are emitted for.
type Float interface{ float32 | float64 }

// Ops is the set of primitives for one precision and instruction set.
type Ops[T Float] struct {
	// Element-wise functions write len(dst) elements. Each operand has either
	// that many elements or exactly one, which is broadcast. dst may be the
	// same slice as an operand. NaN propagates, through Sign, Min and Max too.
	// Round takes ties to even, and SinPi(a) is sin(πa).
	Copy, Neg, Abs, Sign, Round, Cube, Sqrt    func(dst, a []T)
	Exp, Expm1, Log, Log1p, Erfc, SinPi, CosPi func(dst, a []T)
	Add, Sub, Mul, Div, Min, Max               func(dst, a, b []T)
	// These are faster forms of Log1p, for an a that is not negative and for one from 0 to 1.
	Log1pPositive, Log1pUnit func(dst, a []T)
	// MulAdd computes a·b + c with one rounding.
	MulAdd func(dst, a, b, c []T)
	// MulExp computes exp(a·b)·c, with the same bits as Mul, Exp and Mul.
	MulExp func(dst, a, b, c []T)
	// Decay is a faster MulExp for an a that is not negative, and a single b from
	// −1e30 to −1e-30. It rounds b/ln 2 in place of a·b. A single c
	// must be 0 or at least LeastFactor in size.
	Decay func(dst, a, b, c []T)
	// RootDecay computes (c[1] + c[2]·r + c[3]·r²)·exp(−r) at r = √(a·c[0]). It is
	// 0 where r is infinite. c[1] to c[3] are bounded like Decay's single c.
	RootDecay func(dst, a, c []T)
	// IfLess chooses then where a < b, and otherwise elsewhere.
	IfLess func(dst, a, b, then, otherwise []T)
	// Chain takes a value through a list of steps, which is faster than a call for
	// each and gives the same bits. Each step is a ChainStep and then its operands'
	// numbers in slots. Element i of dst comes from element from+i of the operands.
	Chain func(dst []T, from int, code []int, slots [][]T)
	// GridChain is Chain on rows first to end of a grid, whose rows are stride apart in dst.
	// Its operands are numbered by GridOperand, and it has no StepIfLess. It needs
	// GridRows rows, and columns that fill 64 bytes. It may compute an entry twice,
	// so it must not write to its inputs.
	GridChain func(dst []T, code []int, slots [][]T, stride, first, end, cols, col0 int)

	// Uniform sets dst[i] to a variate strictly inside (0, 1), symmetric about
	// 1/2, that depends only on key, stream and first+i, on any processor.
	// first is a multiple of 64. The variates are the odd multiples of 2⁻²⁴ or
	// 2⁻⁵³, from Threefry-4×32-12 or Threefry-4×64-12.
	Uniform func(dst []T, key, stream, first uint64)
	// BoxMuller turns uniform variates into standard normal ones, in place.
	// len(a) is a multiple of 64.
	BoxMuller func(a []T)

	// Sum and Dot keep several partial sums in T and join them in float64.
	// Callers pass at most a few thousand elements, so nothing drifts.
	Sum func(a []T) float64
	Dot func(a, b []T) float64
	// SumAbove is Sum, or NaN if an element is less than bound[0].
	SumAbove func(a, bound []T) float64
	// SumRatioKL is Σ (a² − 1)/2 − log a, summed likewise, or NaN if an a is subnormal. If grouped
	// is 1 it is faster and as accurate, but NaN where a product of eight elements leaves the range.
	SumRatioKL func(a []T, grouped int) float64

	// RowSums sets dst[i] = Σ_c a[i·width+c], and RowAbsSums adds absolute values.
	RowSums, RowAbsSums func(dst, a []T, width int)
	// RowSqDist sets dst[i] = Σ_c ((a[i·width+c] − b[i·width+c])·w[c])².
	// An empty w stands for ones.
	RowSqDist func(dst, a, b, w []T, width int)
	// ColSums adds Σ_i a[i·len(sums)+c] to sums[c].
	ColSums func(sums, a []T)

	// These join the terms |a − b|ᵖ of a norm to sums, by adding them or for Greatest by
	// their maximum, which keeps NaN. RowNorms joins row i of a matrix to sums[i]. ColNorms
	// takes matrices of rows × width in turn, and joins column c of the mth to sums[m·width+c].
	// For rows of PanelAlign elements or more, the b of RowNorms may be one row that serves all.
	// ColNorms prefetches so many elements ahead.
	RowNorms func(sums, a, b []T, width int, order Order)
	ColNorms func(sums, a, b []T, width, rows, ahead int, order Order)
	// RelativeNorms is RowNorms for long rows, which also joins the terms |b|ᵖ to ofB. It needs all of b.
	RelativeNorms func(sums, ofB, a, b []T, width int, order Order)
	// These compute the matrix sign(a − b)·|a − b|ᵖ⁻¹·factors, with a factor for each row or for each
	// column. One row of b may serve all. For Greatest they take p = 1 and the sign of 0 as 1, but
	// give 0 where |a − b| < peaks, and return how often that is not so.
	RowSlopes, ColSlopes func(dst, a, b, factors, peaks []T, width int, order Order) float64
	// SumSlopes computes the same for a finite p, with weights that may broadcast as its factors.
	// It returns Σ |a − b|ᵖ·weights, or NaN if a weight is negative.
	SumSlopes func(dst, a, b, weights []T, order Order) float64
	// Stencil takes two neighbours along each of up to three axes. With d for a value less
	// its neighbour, and w for the axis's weight, from weights[1] on, it sets terms to
	// weights[0]·value² + Σ w·d²/2, and any slopes to weights[0]·value + Σ w·d. Both are
	// multiplied by any shares, of which one row may serve all. With one neighbour for each
	// axis, it counts that twice, and sets only terms. If inward is positive, then in each row of
	// width the last element of neighbours[0], and with two sides the first of neighbours[1],
	// is replaced by the value that lies so many places further in.
	Stencil func(terms, slopes, values, shares, weights []T, neighbours [][]T, width, inward int)

	// Repeat sets dst[i·width+c] = a[i], and RepeatRows sets dst[(k·times+i)·width+c] =
	// a[k·width+c]. width is positive, and both may overwrite PanelAlign more elements.
	Repeat     func(dst, a []T, width int)
	RepeatRows func(dst, a []T, width, times int)
	// Transpose sets dst[c·dstStride+r] = src[r·srcStride+c].
	Transpose func(dst []T, dstStride int, src []T, srcStride, rows, cols int)

	// Standardise sets dst[i·dstStride+c] = src[i·srcStride+c]·w[c] + offsets[c] with one rounding, and
	// norms[i] to the sum of that row's squares. It may overwrite each row up to a multiple of PanelAlign.
	Standardise func(norms, dst, src, w, offsets []T, dstStride, srcStride int)
	// ColMinima sets least[j] to the least of a[i·len(least)+j], and returns how many of those do
	// not exceed bounds[j]. It needs one row at least, and may skip NaN.
	ColMinima func(least, a, bounds []T) float64

	// PairSqDist sets dst[i·Cols+j] = Σ_c ((x_ic − y_jc)·w[c])², with x_ic at X[i·xStride+c].
	// An empty w stands for ones. An entry's bits do not depend on its place in the tile.
	// Without weights, it also lowers each least[j] to the least entry of column j, and may skip NaN.
	// least is empty, or padded as a row of the panel is.
	PairSqDist func(dst []T, p *Pairs[T], w, least []T, xStride int)
	// PairDot sets dst[i·Cols+j] = Σ_c x_ic·y_jc, whose bits do not either.
	PairDot func(dst []T, p *Pairs[T])
	// PairDotAdd adds scale[0]·Σ_c x_ic·y_jc to dst[i·dstStride+j], with x_ic at
	// X[i·xStride+c]. It is the inner loop of matrix products.
	PairDotAdd func(dst []T, p *Pairs[T], scale []T, dstStride, xStride int)
	// Substitute replaces the first Rows rows of Y by X⁻¹·Y, with X laid out as in PairDotAdd.
	// It reads the lower triangle of X if direction is 1, and the upper one if that is −1.
	Substitute func(p *Pairs[T], xStride, direction int)

	// The rest contract a tile g, laid out as dst above, with the points.

	// RowDot adds Σ_j g_ij·y_jc to sums[i·Width+c]. It does not read X.
	RowDot func(sums, g []T, p *Pairs[T])
	// ColDot adds Σ_i g_ij·x_ic to sums[c·Stride+j]. It does not read Y.
	ColDot func(sums, g []T, p *Pairs[T])
	// RowDiff adds Σ_j g_ij·(x_ic − y_jc) to sums[i·Width+c].
	RowDiff func(sums, g []T, p *Pairs[T])
	// ColDiff adds Σ_i g_ij·(x_ic − y_jc) to sums[c·Stride+j].
	ColDiff func(sums, g []T, p *Pairs[T])
	// SqDiff adds Σ_ij g_ij·(x_ic − y_jc)² to sums[c].
	SqDiff func(sums, g []T, p *Pairs[T])

	// A stack is StackDepth small matrices or vectors of one size, one in each lane.
	// Entry i of vector l is at i·StackDepth + l. A matrix is the vector of its lower
	// triangle, row by row.

	// StackCholesky replaces each matrix by its Cholesky factor L, with 1/L_ii on the
	// diagonal. That is NaN or +Inf where a matrix is not positive definite.
	StackCholesky func(a []T, size int)
	// StackForward replaces b by L⁻¹·b, and StackBackward by L⁻ᵀ·b.
	StackForward, StackBackward func(b, factor []T, size int)
	// StackRankTwo sets dst_ij = u_i·v_j + v_i·u_j, and half that on the diagonal.
	StackRankTwo func(dst, u, v []T, size int)
}

// LeastFactor is the size below which Decay would lose a factor's digits.
const LeastFactor = 1e-27

// Order is the p of a norm: 1, 2, 3 or Greatest.
type Order = int

// Greatest stands for p = ∞.
const Greatest Order = 0

// StackDepth is the number of matrices in a stack.
const StackDepth = 16

// ChainStep is what a step of Chain does to the value v, given operands a, b and c.
type ChainStep = int

// The steps. The first of a chain is a StepLoad, and the last a StepEnd.
const (
	StepLoad       ChainStep = iota // a
	StepStore                       // v, which it also writes to a
	StepMul                         // v·a
	StepMulAdd                      // v·a + b
	StepAddProduct                  // a·b + v
	StepAdd                         // v + a
	StepSub                         // v − a
	StepSubFrom                     // a − v
	StepSquare                      // v·v
	StepSquareAdd                   // v·v + a
	StepCube                        // v·v·v
	StepDiv                         // v/a
	StepDivInto                     // a/v
	StepMin                         // Min(v, a)
	StepMax                         // Max(v, a)
	StepAtMost                      // the same as StepMin, and faster, if a is not NaN or −0
	StepAtLeast                     // the same as StepMax, and faster, if a is not NaN or +0
	StepAbs                         // |v|
	StepRound                       // Round(v)
	StepSqrt                        // √v
	StepMulOverlap                  // v·min(|a|, |b|) if a and b have one sign, and otherwise v·0
	StepIfLess                      // IfLess(v, a, b, c)
	StepEnd        ChainStep = -1
)

// GridRows is the height of the blocks in which GridChain works.
const GridRows = 4

// Layout says where an operand of GridChain has its value for row i and column j.
type Layout int

// The layouts.
const (
	Scalar    Layout = iota // at 0
	PerRow                  // at i
	PerColumn               // at col0 + j
	Local                   // in LocalLen elements that serve each block in turn
	Dense                   // at i·cols + j
)

// LocalLen is the room that a Local operand needs.
const LocalLen = GridRows * 4 * PanelAlign

// GridOperand names a slot with its layout.
func GridOperand(slot int, layout Layout) int { return slot<<3 | int(layout) }

// PanelAlign is what the stride of a transposed panel must be a multiple of.
const PanelAlign = 16

// RowMultiple is the number of rows whose multiples the pair primitives run
// fastest on. They work on blocks of six, four or three rows by up to 64 columns.
const RowMultiple = 12

// Pairs is a tile of Rows × Cols pairs of points with Width ≥ 1 coordinates.
type Pairs[T Float] struct {
	// X holds x_ic at X[i·Width+c].
	X []T
	// Y is a transposed panel with y_jc at Y[c·Stride+j]. Primitives may read
	// the padding from Cols to Stride, whose contents never reach a result,
	// and may overwrite the padding of sums that have this layout.
	Y []T

	Rows, Cols, Width, Stride int

	// While PairSqDist and PairDot fill their tile, they prefetch the first Rows × Cols
	// elements of Soon, in rows SoonStride apart, unless that is 0. These need not exist.
	Soon       []T
	SoonStride int
}
