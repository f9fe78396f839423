package cuda

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

var (
	//go:embed common.cuh
	commonSource string
	//go:embed random.cuh
	randomSource string
	//go:embed pass.cuh
	passSource string
	//go:embed totals.cuh
	totalsSource string
)

var signatures = [functions]string{
	fixedStage: "fixed_stage(const Call& call, Fixed& fixed)",
	ownLoads:   "own_loads(CONTEXT, Own& own)",
	ownStage:   "own_stage(CONTEXT, Own& own)",
	otherStage: "other_stage(CONTEXT, Index j, Other& other)",
	pairLoads:  "pair_loads(CONTEXT, Index j, Pair& pair)",
	pairDraws:  "pair_draws(CONTEXT, Index group, Draws* draws)",
	pairStage:  "pair_stage(CONTEXT, Index j, const Own& own, const Other& other, const Pair& pair, T* sums, T* totals)",
	sumStage:   "sum_stage(CONTEXT, Index span, const Own& own, const T* sums, double* totals)",
}

// totalsThreads is the size of the block that finishes the totals.
const totalsThreads = 256

// header writes the constants that common.cuh needs, and then that file.
func (m *Module) header(b *strings.Builder, threads, segments int) {
	if m.call.Single {
		b.WriteString("typedef float T;\n")
	} else {
		b.WriteString("typedef double T;\n")
	}
	fmt.Fprintf(b, "constexpr int THREADS = %d, SEGMENTS = %d, TOTALS = %d;\n", threads, segments, m.totalCount)
	fmt.Fprintf(b, "constexpr int OUTPUTS = %d, TENSORS = %d, ARRAYS = %d, NUMBERS = %d;\n",
		len(m.Outputs), len(m.call.Tensors), len(m.program.Arrays), m.numberCount)
	b.WriteString(commonSource)
}

func (m *Module) totalsSource(segments int) string {
	var b strings.Builder
	m.header(&b, totalsThreads, segments)
	b.WriteString(totalsSource)
	b.WriteString(m.writeTotals().definition("total_stage(const Call& call, const double* totals)", fixedStage))
	return b.String()
}

func (t *tiling) source(segments int) string {
	var b strings.Builder
	t.header(&b, t.threads, segments)
	fmt.Fprintf(&b, "constexpr int LANES = %d, POINTS = %d, UNROLL = %d, CHUNK = %d, RANK = %d;\n",
		t.lanes, t.points, t.unroll, t.chunk, len(t.batch))
	fmt.Fprintf(&b, "constexpr int FIXED = %d, OWN = %d, OTHER = %d, PAIR = %d, SUMS = %d, NOISES = %d;\n",
		t.widths["fixed"], t.widths["own"], t.otherWidth(), t.widths["pair"], t.sums, t.noises)
	fmt.Fprintf(&b, "constexpr bool OWN_ROWS = %t, LOOPS = %t, MIRRORS = %t, GREATEST = %t, PREFETCHES = %t;\n",
		t.own == formula.Rows, t.loops(), t.mirrors, t.TakesMaximum(), t.prefetches)
	b.WriteString(randomSource)
	b.WriteString(passSource)
	for f, signature := range signatures {
		b.WriteString(t.definition(signature, function(f)))
	}
	return b.String()
}
