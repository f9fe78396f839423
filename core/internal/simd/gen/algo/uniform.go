package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// threefryRounds is the count at which Salmon, Moraes, Dror and Shaw (2011)
// found both Threefry-4×32 and Threefry-4×64 to be Crush-resistant.
const threefryRounds = 12

// uniform fills each run of 64 elements from 16 counters: element 16·w + l of
// the run is word w of its l-th counter. The layout is the same for any Lanes.
func uniform(f *ir.Func) {
	key := threefryKey(f)
	dst, length, start := f.Base("dst"), f.Len("dst"), f.Halved(f.Arg("first"), 2)
	done := f.Copy(ir.N(0))
	position := func(counter ir.Int) ir.Int {
		return f.Plus(f.Times(f.Masked(counter, -16), ir.N(3)), counter)
	}

	// Only whole runs go unchecked, and the rest takes one vector at a time.
	f.Consume(f.Masked(f.Halved(length, 2), -16), f.Chains*f.Lanes, func() {
		words := threefry(f, key, f.Plus(start, done), f.Chains)
		for chain := range f.Chains {
			at := ir.At(f.Plus(dst, position(done)))
			for w, word := range words {
				f.Store(at.Plus(16*w), unitInterval(f, word.One(chain)), nil)
			}
			advance(f, f.Lanes, done)
		}
	})
	next := position(done)
	f.While(next, "<", length, func() {
		for w, word := range threefry(f, key, f.Plus(start, done), 1) {
			at := f.Plus(next, ir.N(16*w))
			f.If(at, "<", length, func() {
				part := f.Part(capped(f, f.Minus(length, at), ir.N(f.Lanes)))
				f.Store(addr{Base: dst, Index: at}, unitInterval(f, word), part)
			})
		}
		advance(f, f.Lanes, done)
		f.Set(next, position(done))
	})
}

// unitInterval takes the leading bits k of a word to (k + 1/2)/2^bits, exactly.
func unitInterval(f *ir.Func, word vec) vec {
	oneToTwo := f.Or(f.Shr(word, f.Bits-fractionBits(f)), f.Const(1))
	return f.Sub(oneToTwo, f.Const(1-math.Ldexp(0.5, -fractionBits(f))))
}

// threefryKey is the four words of the key and their parity.
func threefryKey(f *ir.Func) []vec {
	var key []vec
	parity := f.Pattern(byPrecision[uint64](f, 0x1BD11BDA, 0x1BD11BDAA9FC1A22))
	for _, name := range []string{"key", "stream"} {
		low, high := f.Splat(f.Arg(name)), f.Splat(f.Halved(f.Arg(name), 32))
		key = append(key, low, high)
		parity = f.Xor(parity, f.Xor(low, high))
	}
	return append(key, parity)
}

// threefry encrypts the counters (c, c >> 32, 0, 0) from c = first on. first is
// a multiple of Lanes, so nothing carries within a vector.
func threefry(f *ir.Func, key []vec, first ir.Int, chains int) [4]vec {
	rotations := byPrecision(f,
		[8][2]int{{10, 26}, {11, 21}, {13, 27}, {23, 5}, {6, 20}, {17, 11}, {25, 10}, {18, 20}},
		[8][2]int{{14, 16}, {52, 57}, {23, 40}, {5, 37}, {25, 33}, {46, 12}, {58, 22}, {32, 32}})
	x := [4]vec{2: key[2], 3: key[3]}
	for chain := range chains {
		counter := f.Plus(first, ir.N(chain*f.Lanes))
		x[0] = append(x[0], f.AddBits(f.AddBits(f.Splat(counter), f.Counting(0, 1)), key[0])...)
		x[1] = append(x[1], f.AddBits(f.Splat(f.Halved(counter, 32)), key[1])...)
	}
	for round := range threefryRounds {
		for i, b := range [2][2]int{{1, 3}, {3, 1}}[round%2] {
			x[2*i] = f.AddBits(x[2*i], x[b])
			x[b] = f.Xor(f.Rotate(x[b], rotations[round%8][i]), x[2*i])
		}
		if round%4 == 3 {
			n := round/4 + 1
			for i := range 3 {
				x[i] = f.AddBits(x[i], key[(n+i)%5])
			}
			x[3] = f.AddBits(x[3], f.AddBits(key[(n+3)%5], f.Pattern(uint64(n))))
		}
	}
	return x
}
