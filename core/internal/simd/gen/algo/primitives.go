// Package algo holds each primitive's algorithm, written once against ir.Func.
//
// To add a primitive, add its field to simd.Ops and its line to Primitives, and
// run go generate.
package algo

import (
	"strings"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

type (
	vec  = ir.Vec
	addr = ir.Addr
)

// Primitive is the recipe for the field of simd.Ops with the same name.
type Primitive struct {
	Name   string
	Params []ir.Param
	// Chains is the most vectors worth interleaving. Targets that lack the
	// registers get fewer.
	Chains int
	Build  func(*ir.Func)
}

// Primitives lists everything that is generated.
var Primitives = []Primitive{
	unary("Copy", 4, func(_ *ir.Func, a vec) vec { return a }),
	unary("Neg", 4, neg),
	unary("Abs", 4, abs),
	unary("Sign", 4, sign),
	unary("Round", 4, (*ir.Func).Round),
	unary("Cube", 4, func(f *ir.Func, a vec) vec { return product(f, product(f, a, a), a) }),
	unary("Sqrt", 4, (*ir.Func).Sqrt),
	unary("Exp", 8, exp),
	unary("Expm1", 8, expm1),
	unary("Log", 8, log),
	unary("Log1p", 8, log1p),
	unary("Log1pPositive", 4, log1pPositive),
	unary("Log1pUnit", 8, log1pUnit),
	unary("Erfc", 8, erfc),
	unary("SinPi", 8, sinPi),
	unary("CosPi", 8, cosPi),
	binary("Add", (*ir.Func).Add),
	binary("Sub", (*ir.Func).Sub),
	binary("Mul", product),
	binary("Div", (*ir.Func).Div),
	binary("Min", minimum),
	binary("Max", maximum),
	elementwise("MulAdd", "a b c", 4, func(f *ir.Func, in operands) vec {
		return f.FMA(in(0), in(1), in(2))
	}),
	elementwise("MulExp", "a b c", 8, mulExp),
	{"Decay", params("dst a b c []T"), 8, decay},
	{"RootDecay", params("dst a c []T"), 8, rootDecay},
	elementwise("IfLess", "a b then otherwise", 4, func(f *ir.Func, in operands) vec {
		return f.Select(f.Less(in(0), in(1)), in(2), in(3))
	}),
	{"Chain", params("dst []T", "from int", "code []int", "slots [][]T"), 16, chain},
	{"GridChain", params("dst []T", "code []int", "slots [][]T", "stride first end cols col0 int"), 1, gridChain},
	{"Uniform", params("dst []T", "key stream first uint64"), 4, uniform},
	{"BoxMuller", params("a []T"), 4, boxMuller},

	{"Sum", params("a []T"), 1, sum},
	{"Dot", params("a b []T"), 1, dot},
	{"SumAbove", params("a bound []T"), 4, sumAbove},
	{"SumRatioKL", params("a []T", "grouped int"), 4, sumRatioKL},
	{"RowSums", params("dst a []T", "width int"), 1, rowSums},
	{"RowAbsSums", params("dst a []T", "width int"), 1, rowAbsSums},
	{"RowSqDist", params("dst a b w []T", "width int"), 1, rowSqDist},
	{"ColSums", params("sums a []T"), 1, colSums},
	{"RowNorms", params("sums a b []T", "width order int"), 1, byOrder(rowNorms)},
	{"RelativeNorms", params("sums ofB a b []T", "width order int"), 1, byOrder(relativeNorms)},
	{"ColNorms", params("sums a b []T", "width rows ahead order int"), 1, byOrder(colNorms)},
	{"RowSlopes", params("dst a b factors peaks []T", "width order int"), 4, slopes(true)},
	{"ColSlopes", params("dst a b factors peaks []T", "width order int"), 4, slopes(false)},
	{"SumSlopes", params("dst a b weights []T", "order int"), 4, sumSlopes},
	{"Stencil", params("terms slopes values shares weights []T", "neighbours [][]T", "width inward int"), 1, stencil},
	{"Repeat", params("dst a []T", "width int"), 1, repeat},
	{"RepeatRows", params("dst a []T", "width times int"), 1, repeatRows},
	{"Transpose", params("dst []T", "dstStride int", "src []T", "srcStride rows cols int"), 1, transpose},

	{"Standardise", params("norms dst src w offsets []T", "dstStride srcStride int"), 1, standardise},
	{"ColMinima", params("least a bounds []T"), 1, colMinima},
	{"PairSqDist", params("dst []T", "p *Pairs[T]", "w least []T", "xStride int"), 1, pairSqDist},
	{"PairDot", params("dst []T", "p *Pairs[T]"), 1, pairDot},
	{"PairDotAdd", params("dst []T", "p *Pairs[T]", "scale []T", "dstStride xStride int"), 1, pairDotAdd},
	{"Substitute", params("p *Pairs[T]", "xStride direction int"), 1, substituteRows},
	contraction("RowDot", overColumns, coordinate),
	contraction("RowDiff", overColumns, difference),
	contraction("SqDiff", overColumns, squaredDifference),
	contraction("ColDot", overRows, coordinate),
	contraction("ColDiff", overRows, difference),

	{"StackCholesky", params("a []T", "size int"), 1, stackCholesky},
	{"StackForward", params("b factor []T", "size int"), 1, stackForward},
	{"StackBackward", params("b factor []T", "size int"), 1, stackBackward},
	{"StackRankTwo", params("dst u v []T", "size int"), 1, stackRankTwo},
}

// Spilled names the primitives that are faster with more chains than x86's registers hold.
var Spilled = []string{"Expm1", "Log1pPositive", "Erfc", "SinPi", "CosPi"}

// params reads groups of names, each followed by their type.
func params(groups ...string) []ir.Param {
	var list []ir.Param
	for _, group := range groups {
		words := strings.Fields(group)
		for _, name := range words[:len(words)-1] {
			list = append(list, ir.Param{Name: name, Type: words[len(words)-1]})
		}
	}
	return list
}
