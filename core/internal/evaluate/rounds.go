package evaluate

import (
	"fmt"
	"slices"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// round is a cached answer of lower.Next, with its programs ready to run.
type round struct {
	*lower.Round
	runners map[*formula.Program]*tile.Runner
	// history led here, and next has the rounds that have followed, by the widths reported.
	history []lower.Report
	next    sync.Map
}

type roundKey struct {
	shape   string
	request lower.Request
}

// cacheBytes bounds the shapes of the cached rounds, and leastBytes is what each counts for.
const cacheBytes, leastBytes = 1 << 20, 1 << 11

var firstRounds cache.Cache[roundKey, round]

func (t *Tree) firstRound(request lower.Request) *round {
	key := roundKey{t.Shape(), request}
	first := firstRounds.Get(key)
	if first == nil {
		first = t.newRound(request, nil)
		// One huge expression must not evict its own gradient on every call.
		firstRounds.Put(key, first, min(max(len(t.shape), leastBytes), cacheBytes/8), cacheBytes)
	}
	return first
}

// nextRound reports on the round that r has answered.
func (r *run) nextRound(request lower.Request) *round {
	report := lower.Report{Receipt: r.Receipt}
	for _, k := range r.Report {
		report.Widths = append(report.Widths, r.registers[k].Shape[1])
	}
	key := fmt.Sprint(report.Widths)
	next, ok := r.next.Load(key)
	if !ok {
		first := len(r.registers) - len(r.Steps)
		for _, k := range r.Report {
			report.Names = append(report.Names, fmt.Sprint(r.object(r.Steps[k-first].Call)))
		}
		next, _ = r.next.LoadOrStore(key, r.tree.newRound(request, append(slices.Clip(r.history), report)))
	}
	return next.(*round)
}

// newRound returns the round that follows history, linked to any that are guessed to come next.
func (t *Tree) newRound(request lower.Request, history []lower.Report) *round {
	rounds := fault.Must(lower.Next(t.Nodes(), request, history))
	first := prepared(rounds[0], history)
	last := first
	for _, guessed := range rounds[1:] {
		report := lower.Report{Receipt: last.Receipt, Widths: last.Receipt.Guess, Names: make([]string, len(last.Report))}
		next := prepared(guessed, append(slices.Clip(last.history), report))
		last.next.Store(fmt.Sprint(report.Widths), next)
		last = next
	}
	return first
}

func prepared(asked *lower.Round, history []lower.Report) *round {
	r := &round{Round: asked, history: history, runners: map[*formula.Program]*tile.Runner{}}
	steps := slices.Clip(r.Steps)
	if r.Reverse != nil {
		steps = append(steps, r.Reverse.Steps...)
	} else if r.Output != nil {
		steps = append(steps, *r.Output)
	}
	for _, step := range steps {
		if step.Program != nil {
			r.runners[step.Program] = tile.NewRunner(step.Program)
		}
	}
	return r
}
