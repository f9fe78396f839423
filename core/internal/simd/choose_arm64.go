package simd

// Every arm64 processor that Go runs on has NEON.
func accelerated() []*instructionSet { return []*instructionSet{&neon} }
