package schedule

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Order lists roots and all that they need, arguments first, so that few values
// are alive at once. It finishes one root before it starts the next, and takes
// the deepest argument first (Sethi and Ullman's rule), except in the nodes for
// which inTurn is true.
//
// The nodes are expressions, or the instructions that a back end makes of them.
func Order[N comparable](roots []N, args func(N) []N, inTurn func(N) bool) []N {
	depth := map[N]int{}
	for _, node := range formula.PostOrder(roots, args) {
		for _, arg := range args(node) {
			depth[node] = max(depth[node], depth[arg]+1)
		}
	}
	return formula.PostOrder(roots, func(node N) []N {
		if inTurn(node) {
			return args(node)
		}
		return slices.SortedStableFunc(slices.Values(args(node)), func(a, b N) int { return depth[b] - depth[a] })
	})
}

// LastUses returns, for each node in order, the arguments that no later one reads.
func LastUses[N comparable](order []N, args func(N) []N) [][]N {
	last, readLater := make([][]N, len(order)), map[N]bool{}
	for k, node := range slices.Backward(order) {
		for _, arg := range slices.Backward(args(node)) {
			if !readLater[arg] {
				readLater[arg], last[k] = true, append(last[k], arg)
			}
		}
		slices.Reverse(last[k])
	}
	return last
}
