package ir

import "math"

// Vec is a bundle of independent vectors. An operation on bundles is emitted
// for each vector in turn, which interleaves their chains of dependence. A
// bundle of one is shared by all chains.
type Vec []*Var

// Mask is a bundle of comparisons' results.
type Mask Vec

// One is the bundle of just the i-th vector.
func (v Vec) One(i int) Vec { return Vec{v[i%len(v)]} }

func (f *Func) each(class Class, in Instr, args ...Vec) Vec {
	n := 0
	for _, a := range args {
		n = max(n, len(a))
	}
	out := make(Vec, n)
	for i := range out {
		in.In = nil
		for _, a := range args {
			in.In = append(in.In, a[i%len(a)])
		}
		out[i] = f.define(class, in)
	}
	return out
}

func (f *Func) lanewise(op Mnemonic, args ...Vec) Vec {
	return f.each(ClassVector, Instr{Op: op}, args...)
}

func (f *Func) compare(op Mnemonic, a, b Vec) Mask {
	if f.Rich || f.Lanes == 1 {
		return Mask(f.each(ClassMask, Instr{Op: op}, a, b))
	}
	return Mask(f.lanewise(op, a, b))
}

// BitsOf is the representation of x in the function's precision.
func (f *Func) BitsOf(x float64) uint64 {
	if f.Bits == 32 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

// Const has x in every lane. It is loaded where it is written, so that it
// holds a register only briefly.
func (f *Func) Const(x float64) Vec { return f.Pattern(f.BitsOf(x)) }

// Pattern has the given bits: one value for all lanes, or one for each.
func (f *Func) Pattern(bits ...uint64) Vec {
	return Vec{f.define(ClassVector, Instr{Op: "Pattern", Bits: bits})}
}

// Counting has the integer from + i·step in lane i.
func (f *Func) Counting(from, step int) Vec {
	bits := make([]uint64, f.Lanes)
	for i := range bits {
		bits[i] = uint64(from + i*step)
	}
	return f.Pattern(bits...)
}

// Zeros is a bundle of n zero vectors, fit to accumulate into.
func (f *Func) Zeros(n int) Vec {
	v := make(Vec, n)
	for i := range v {
		v[i] = f.define(ClassVector, Instr{Op: "Zeros"})
	}
	return v
}

// Move copies a.
func (f *Func) Move(a Vec) Vec { return f.lanewise("Move", a) }

// Splat has the low bits of n in every lane.
func (f *Func) Splat(n Int) Vec { return f.lanewise("Splat", Vec{n}) }

// Arithmetic, rounded as IEEE 754 says. Round takes ties to even.

func (f *Func) Add(a, b Vec) Vec { return f.lanewise("Add", a, b) }
func (f *Func) Sub(a, b Vec) Vec { return f.lanewise("Sub", a, b) }
func (f *Func) Mul(a, b Vec) Vec { return f.lanewise("Mul", a, b) }
func (f *Func) Div(a, b Vec) Vec { return f.lanewise("Div", a, b) }
func (f *Func) Sqrt(a Vec) Vec   { return f.lanewise("Sqrt", a) }
func (f *Func) Round(a Vec) Vec  { return f.lanewise("Round", a) }

// FMA is a·b + c with one rounding.
func (f *Func) FMA(a, b, c Vec) Vec { return f.lanewise("FMA", a, b, c) }

// FMS is c − a·b with one rounding.
func (f *Func) FMS(a, b, c Vec) Vec { return f.lanewise("FMS", a, b, c) }

// MulAdd is a·b + c, rounded twice on targets where that is cheaper.
func (f *Func) MulAdd(a, b, c Vec) Vec { return f.lanewise("MulAdd", a, b, c) }

// Assign overwrites dst with a fresh result, which must have no other use.
func (f *Func) Assign(dst, result *Var) {
	last := &f.Code[len(f.Code)-1]
	if f.Lanes == 1 || f.Accumulating && last.Op == "FMA" && last.In[2] != dst {
		f.emit(Instr{Op: "Move", Out: dst, In: []*Var{result}})
	} else {
		last.Out = dst
	}
}

// AddTo adds a to sum in place.
func (f *Func) AddTo(sum, a Vec) {
	for i, s := range sum {
		f.emit(Instr{Op: "Add", Out: s, In: []*Var{s, a[i%len(a)]}})
	}
}

// MulAddTo adds a·b to sum in place.
func (f *Func) MulAddTo(sum, a, b Vec) {
	for i, s := range sum {
		f.emit(Instr{Op: "MulAdd", Out: s, In: []*Var{a[i%len(a)], b[i%len(b)], s}})
	}
}

// AtMost is the lesser of a and limit. A NaN in a propagates.
func (f *Func) AtMost(a, limit Vec) Vec { return f.lanewise("AtMost", a, limit) }

// AtLeast is the greater of a and limit. A NaN in a propagates.
func (f *Func) AtLeast(a, limit Vec) Vec { return f.lanewise("AtLeast", a, limit) }

// Comparisons are false on NaN.

func (f *Func) Less(a, b Vec) Mask  { return f.compare("Less", a, b) }
func (f *Func) Equal(a, b Vec) Mask { return f.compare("Equal", a, b) }

// Select chooses lane by lane.
func (f *Func) Select(m Mask, then, otherwise Vec) Vec {
	return f.lanewise("Select", Vec(m), then, otherwise)
}

// Operations on the lanes' bits, as unsigned integers.

func (f *Func) And(a, b Vec) Vec     { return f.lanewise("And", a, b) }
func (f *Func) Or(a, b Vec) Vec      { return f.lanewise("Or", a, b) }
func (f *Func) Xor(a, b Vec) Vec     { return f.lanewise("Xor", a, b) }
func (f *Func) AddBits(a, b Vec) Vec { return f.lanewise("AddBits", a, b) }
func (f *Func) SubBits(a, b Vec) Vec { return f.lanewise("SubBits", a, b) }
func (f *Func) Shl(a Vec, n int) Vec { return f.each(ClassVector, Instr{Op: "Shl", Imm: n}, a) }
func (f *Func) Shr(a Vec, n int) Vec { return f.each(ClassVector, Instr{Op: "Shr", Imm: n}, a) }

// Rotate turns the bits left by n.
func (f *Func) Rotate(a Vec, n int) Vec {
	if f.Rich || f.Lanes == 1 {
		return f.each(ClassVector, Instr{Op: "Rotate", Imm: n}, a)
	}
	out := make(Vec, len(a))
	for i := range a {
		out[i] = f.Or(f.Shl(a.One(i), n), f.Shr(a.One(i), f.Bits-n))[0]
	}
	return out
}

// Unzip parts the lanes of a followed by b into the even and the odd ones.
func (f *Func) Unzip(a, b Vec) (even, odd Vec) {
	if f.Lanes == 1 {
		return a, b
	}
	if f.Rich {
		pick := func(from int) Vec { return f.lanewise("Permute", a, f.Counting(from, 2), b) }
		return pick(0), pick(1)
	}
	return f.each(ClassVector, Instr{Op: "Unzip", Imm: 0}, a, b), f.each(ClassVector, Instr{Op: "Unzip", Imm: 1}, a, b)
}

// UnzipHalves is Unzip on the low halves and on the high ones, on targets with Halves.
func (f *Func) UnzipHalves(a, b Vec) (even, odd Vec) {
	return f.each(ClassVector, Instr{Op: "UnzipHalves", Imm: 0}, a, b), f.each(ClassVector, Instr{Op: "UnzipHalves", Imm: 1}, a, b)
}

// ReturnTotal returns the sum of all lanes of v, taken in float64.
func (f *Func) ReturnTotal(v Vec) {
	f.Returns = true
	f.emit(Instr{Op: "ReturnTotal", In: v})
}

// Scale is a·2^⌊n⌋ on rich targets, and for whole n on the portable one.
func (f *Func) Scale(a, n Vec) Vec { return f.lanewise("Scale", a, n) }

// The operations below are for rich targets only.

// Exponent is ⌊log₂|a|⌋.
func (f *Func) Exponent(a Vec) Vec { return f.lanewise("Exponent", a) }

// Mantissa is a scaled by a power of two into [3/4, 3/2). It is 1 for zeros
// and +Inf, and NaN for negative a.
func (f *Func) Mantissa(a Vec) Vec { return f.lanewise("Mantissa", a) }

// Column picks column c of the rows of len(v) elements that fill v.
func (f *Func) Column(v Vec, c int) Vec {
	picked := v.One(0)
	for k := 1; k < len(v); k++ {
		indices := make([]uint64, f.Lanes)
		for lane := range indices {
			switch at := lane*len(v) + c; {
			case at/f.Lanes == k:
				indices[lane] = uint64(f.Lanes + at%f.Lanes)
			case k == 1:
				indices[lane] = uint64(at % f.Lanes)
			default:
				indices[lane] = uint64(lane)
			}
		}
		picked = f.lanewise("Permute", picked, f.Pattern(indices...), v.One(k))
	}
	return picked
}

// Cycle fills n vectors with copies of the first n lanes of v.
func (f *Func) Cycle(v Vec, n int) Vec { return f.pick(v, n, func(i int) int { return i % n }) }

// Stretch fills n vectors with n copies of each lane of v in turn.
func (f *Func) Stretch(v Vec, n int) Vec { return f.pick(v, n, func(i int) int { return i / n }) }

// pick fills n vectors, whose element i is the given lane of v.
func (f *Func) pick(v Vec, n int, laneOf func(i int) int) (copies Vec) {
	for k := range n {
		indices := make([]uint64, f.Lanes)
		for lane := range indices {
			indices[lane] = uint64(laneOf(k*f.Lanes + lane))
		}
		copies = append(copies, f.lanewise("Permute", v, f.Pattern(indices...), v)...)
	}
	return copies
}

// Lookup indexes a table of 16 numbers by the low four bits of each lane.
func (f *Func) Lookup(table []float64, index Vec) Vec {
	bits := make([]uint64, len(table))
	for i, x := range table {
		bits[i] = f.BitsOf(x)
	}
	low := f.Pattern(bits[:f.Lanes]...)
	if f.Lanes == len(table) {
		return f.lanewise("Permute", low, index, low)
	}
	return f.lanewise("Permute", low, index, f.Pattern(bits[f.Lanes:]...))
}

// The operations below are for targets with Halves only. A word is 32 bits.

// LowWords copies the low word of each lane over its high word, if it has one.
func (f *Func) LowWords(a Vec) Vec {
	if f.Bits == 32 {
		return a
	}
	return f.lanewise("LowWords", a)
}

// LookupWords indexes a table of eight words by the low three bits of each word.
func (f *Func) LookupWords(table []uint64, index Vec) Vec {
	return f.each(ClassVector, Instr{Op: "LookupWords", Bits: table}, index)
}

// LookupBits indexes a table of eight lanes by a result of LowWords.
func (f *Func) LookupBits(table []uint64, index Vec) Vec {
	low := f.LookupWords(table, index)
	if f.Bits == 32 {
		return low
	}
	var high []uint64
	for _, lane := range table {
		high = append(high, lane>>32)
	}
	return f.lanewise("JoinWords", low, f.LookupWords(high, index))
}
