package algebra

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
)

// fingerprint is the value of an expression as a polynomial over two prime
// fields, with a pseudo-random number for everything that is not a sum, product
// or scale. Equal polynomials agree whatever their order and grouping. Unequal
// ones of degree n agree with probability (n/2⁶³)² at most.
type fingerprint [2]uint64

// The largest primes below 2⁶³. Two has a large order in both fields.
var primes = fingerprint{1<<63 - 25, 1<<63 - 165}

func (a fingerprint) plus(b fingerprint) fingerprint {
	return fingerprint{(a[0] + b[0]) % primes[0], (a[1] + b[1]) % primes[1]}
}

func (a fingerprint) times(b fingerprint) fingerprint {
	for k, prime := range primes {
		high, low := bits.Mul64(a[k], b[k])
		_, a[k] = bits.Div64(high, low, prime)
	}
	return a
}

// The exponents of two that scale a float's 53-bit integer mantissa.
const leastExponent, mostExponent = -1073 - 53, 1024 - 53

var powersOfTwo = func() (powers [mostExponent - leastExponent + 1]fingerprint) {
	half := fingerprint{(primes[0] + 1) / 2, (primes[1] + 1) / 2}
	powers[-leastExponent] = fingerprint{1, 1}
	for k := -leastExponent; k > 0; k-- {
		powers[k-1] = powers[k].times(half)
	}
	for k := -leastExponent + 1; k < len(powers); k++ {
		powers[k] = powers[k-1].plus(powers[k-1])
	}
	return powers
}()

// exactly returns the fingerprint of a finite number.
func exactly(v float64) fingerprint {
	fraction, exponent := math.Frexp(math.Abs(v))
	m := uint64(fraction * (1 << 53))
	mantissa := fingerprint{m, m}
	if v < 0 {
		mantissa = fingerprint{primes[0] - m, primes[1] - m}
	}
	return mantissa.times(powersOfTwo[exponent-53-leastExponent])
}

func hashed(text []byte) fingerprint {
	sum := sha256.Sum256(text)
	return fingerprint{binary.LittleEndian.Uint64(sum[:]) % primes[0], binary.LittleEndian.Uint64(sum[8:]) % primes[1]}
}

// computeFingerprint finds that of n from those of its kids, and the classes of its objects.
func (n *Node) computeFingerprint(printOf func(*Node) fingerprint, classOf func(Object) int) fingerprint {
	switch n.Kind {
	case Zero:
		return fingerprint{}
	case One:
		return fingerprint{1, 1}
	case Sum:
		return printOf(n.kids[0]).plus(printOf(n.kids[1]))
	case Product:
		return printOf(n.kids[0]).times(printOf(n.kids[1]))
	case Scaled:
		if scale := &n.Args[0]; scale.Form != Tensor {
			return printOf(n.kids[0]).times(exactly(scale.Values[0]))
		}
		return printOf(n.kids[0]).times(hashed(binary.LittleEndian.AppendUint64(nil, n.Args[0].ID)))
	}
	text := append(append(make([]byte, 0, 128), n.Kind.Name...), 0)
	put := func(word uint64) { text = binary.LittleEndian.AppendUint64(text, word) }
	for _, kid := range n.kids {
		put(printOf(kid)[0])
		put(printOf(kid)[1])
	}
	for _, arg := range n.Args {
		put(uint64(len(arg.Values)))
		for _, v := range arg.Values {
			put(math.Float64bits(v + 0)) // Adding zero turns −0 into 0.
		}
		if arg.Form == Opaque {
			put(^uint64(classOf(arg.Object)))
		} else {
			put(arg.ID)
		}
	}
	return hashed(text)
}

// Hash returns a number that equal expressions share.
func (n *Node) Hash() uint64 { return n.fingerprint[0] }

// Equal reports whether a and b are the same polynomial in the same parts.
func Equal(a, b *Node) bool {
	if a.Mean != b.Mean || a.fingerprint != b.fingerprint {
		return false
	}
	if a == b || (a.traits|b.traits)&holdsObject == 0 {
		return true
	}
	// A stored fingerprint takes all objects to be equal, since users can change them.
	classes, prints := map[any]int{}, map[*Node]fingerprint{}
	classOf := func(object Object) int {
		key := object.Key()
		if classes[key] == 0 {
			classes[key] = len(classes) + 1
		}
		return classes[key]
	}
	for _, n := range Nodes(a, b) {
		prints[n] = n.computeFingerprint(func(kid *Node) fingerprint { return prints[kid] }, classOf)
	}
	return prints[a] == prints[b]
}
