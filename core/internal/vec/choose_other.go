package vec

func accelerated() []*instructionSet { return nil }
