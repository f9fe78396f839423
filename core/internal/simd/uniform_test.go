package simd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

// threefry is Threefry-4×width as its paper gives it.
func threefry(width uint, rounds int, counter, key [4]uint64) [4]uint64 {
	rotations := [8][2]uint{{14, 16}, {52, 57}, {23, 40}, {5, 37}, {25, 33}, {46, 12}, {58, 22}, {32, 32}}
	if width == 32 {
		rotations = [8][2]uint{{10, 26}, {11, 21}, {13, 27}, {23, 5}, {6, 20}, {17, 11}, {25, 10}, {18, 20}}
	}
	mask, x := ^uint64(0)>>(64-width), counter
	schedule := append(key[:], 0x1BD11BDAA9FC1A22>>(64-width)^key[0]^key[1]^key[2]^key[3])
	inject := func(n int) {
		x[3] += uint64(n)
		for i := range x {
			x[i] = (x[i] + schedule[(n+i)%5]) & mask
		}
	}
	mix := func(a, b int, by uint) {
		x[a] = (x[a] + x[b]) & mask
		x[b] = (x[b]<<by|x[b]>>(width-by))&mask ^ x[a]
	}
	inject(0)
	for r := range rounds {
		mix(0, 1+r%2*2, rotations[r%8][0])
		mix(2, 3-r%2*2, rotations[r%8][1])
		if r%4 == 3 {
			inject(r/4 + 1)
		}
	}
	return x
}

// The answers are from Random123's kat_vectors.
func TestThreefryKnownAnswers(t *testing.T) {
	var zero [4]uint64
	assert.Equal(t, [4]uint64{0x531c7e4f, 0x39491ee5, 0x2c855a92, 0x3d6abf9a}, threefry(32, 13, zero, zero))
	assert.Equal(t, [4]uint64{0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8}, threefry(32, 20, zero, zero))
	assert.Equal(t, [4]uint64{0x59cd1dbb, 0xb8879579, 0x86b5d00c, 0xac8b6d84}, threefry(32, 20,
		[4]uint64{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, [4]uint64{0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89}))
	assert.Equal(t, [4]uint64{0x4071fabee1dc8e05, 0x02ed3113695c9c62, 0x397311b5b89f9d49, 0xe21292c3258024bc}, threefry(64, 13, zero, zero))
	assert.Equal(t, [4]uint64{0x09218ebde6c85537, 0x55941f5266d86105, 0x4bd25e16282434dc, 0xee29ec846bd2e40b}, threefry(64, 20, zero, zero))
}

func TestUniform(t *testing.T) { everywhere(t, testUniform, testUniform) }

func testUniform[T Float](h *harness[T]) {
	width, kept := byPrecision[T, uint](32, 64), byPrecision[T](23, 52)
	for _, n := range append([]int{192, 1000}, lengths...) {
		for _, first := range []uint64{0, 64, 1<<34 - 64, 1<<63 + 128} {
			key, stream := h.rng.Uint64(), h.rng.Uint64()
			want, got := make([]T, n), h.place(n)
			for i := range want {
				at := first + uint64(i)
				counter := at/64*16 + at%16
				words := threefry(width, 12, [4]uint64{counter, counter >> 32}, [4]uint64{key, key >> 32, stream, stream >> 32})
				want[i] = T(math.Ldexp(float64(words[at%64/16]>>(int(width)-kept))+0.5, -kept))
			}
			h.Uniform(got, key, stream, first)
			h.same(want, got, n, first)
		}
	}
}

func TestBoxMuller(t *testing.T) { everywhere(t, testBoxMuller, testBoxMuller) }

func testBoxMuller[T Float](h *harness[T]) {
	got := h.place(640)
	h.Uniform(got, 1, 2, 0)
	want := make([]float64, len(got))
	for i := range got {
		radius, turn := float64(got[i&^32]), float64(got[i|32])
		sine, cosine := math.Sincos(2 * math.Pi * (turn - 0.5))
		want[i] = math.Sqrt(-2*math.Log(radius)) * [2]float64{cosine, sine}[i>>5&1]
	}
	h.BoxMuller(got)
	assert.InDeltaSlice(h.T, want, got, byPrecision[T](3e-6, 1e-14))
}
