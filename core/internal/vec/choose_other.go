//go:build !amd64 && !arm64

package vec

func accelerated() []*instructionSet { return nil }
