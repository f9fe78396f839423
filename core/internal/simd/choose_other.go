//go:build !amd64 && !arm64

package simd

func accelerated() []*instructionSet { return nil }
