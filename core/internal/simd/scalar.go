package simd

import "math"

// This file has the operations that the portable primitives need and Go lacks.

func choose[T Float](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

// power is 2^n, for n in the normal range.
func power(n int) float64 { return math.Float64frombits(uint64(n+1023) << 52) }

func scale32(a, n float32) float32 { return float32(float64(a) * power(int(n))) }

// scale64 is a·2^n, where a is positive if n is very low. It makes subnormals
// by adding, since a multiplication that underflows is slow.
func scale64(a, n float64) float64 {
	k := int(n)
	if k < -1000 {
		if units := a * power(k+1022); units < 1 {
			return math.Float64frombits(math.Float64bits(units+1) - math.Float64bits(1))
		}
	}
	return a * power(k/2) * power(k-k/2)
}

func fma64(a, b, c float64) float64 { return math.FMA(a, b, c) }

// fma32 rounds the float64 sum to odd, so that rounding it again is harmless.
func fma32(a, b, c float32) float32 {
	product, addend := float64(a)*float64(b), float64(c)
	sum := product + addend
	bits := math.Float64bits(sum)
	// Only a sum that ends in many zeros can lie halfway between two float32s.
	if bits&(1<<28-1) != 0 {
		return float32(sum)
	}
	share := sum - product
	lost := (product - (sum - share)) + (addend - share)
	switch outward := lost * math.Copysign(1, sum); {
	case outward > 0:
		bits++
	case outward < 0:
		bits--
	}
	return float32(math.Float64frombits(bits))
}
