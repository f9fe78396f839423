package lower

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Next returns the round that follows those of history, for a request on the last of
// nodes, which list an expression kids first. Any further rounds are guesses: each follows
// the one before it if the host reports that one's Receipt.Guess.
//
// It keeps no state: it compiles the whole expression with the widths that it knows, and
// leaves out the steps that were answered before, and those that must still wait.
func Next(nodes []*algebra.Node, request Request, history []Report) (rounds []*Round, err error) {
	defer fault.Recover(&err)
	c := newCompiler(nodes, request)
	// Looking further ahead after each right guess compiles n nested functions about log n
	// times, and wastes little on wrong guesses.
	const lookAhead = 4
	most := lookAhead
	for _, report := range history {
		if most += lookAhead; !slices.Equal(report.Widths, report.Receipt.Guess) {
			most = 1
		}
		c.recall(report)
	}
	c.roundStart = len(c.registers)
	if err := c.compile(nodes[len(nodes)-1]); c.isCertain(err) {
		return nil, err
	}
	slices.SortStableFunc(c.guessed, func(a, b *formula.Expr) int { return c.callOf[a].depth - c.callOf[b].depth })
	for _, call := range c.guessed {
		for c.store(c.toRows(call)) == waiting && len(rounds)+1 < most {
			rounds = append(rounds, c.endRound())
		}
	}
	rounds = append(rounds, c.endRound())
	rounds[0].Chunk = chunk(nodes, request.Job)
	return rounds, nil
}

// endRound returns the steps that were added since the last round. Later steps may read them.
func (c *compiler) endRound() *Round {
	round := &Round{Report: c.report}
	for _, r := range c.registers[c.roundStart:] {
		round.Steps = append(round.Steps, r.Step)
	}
	if c.report == nil {
		round.Output, round.Structure, round.Reverse = c.output, c.structure, c.reverse()
		return round
	}
	for _, step := range round.Steps {
		round.Receipt.Steps = append(round.Receipt.Steps, step.digest())
	}
	for _, k := range c.report {
		r := &c.registers[k]
		round.Receipt.Keys = append(round.Receipt.Keys, r.Call.Key)
		round.Receipt.Guess, r.reported = append(round.Receipt.Guess, r.value.Width), false
	}
	c.roundStart, c.report = len(c.registers), nil
	maps.DeleteFunc(c.registerOf, func(_ *formula.Expr, k int) bool { return k == waiting })
	return round
}

// register is a value of the host's, and the step that gives it.
type register struct {
	Step
	value *formula.Expr
	// reported says that this round asks for its width.
	reported bool
}

// waiting stands for the register of a step that belongs to a later round.
const waiting = -1

// recall takes in an earlier round. Its registers get their steps as they are met again.
func (c *compiler) recall(report Report) {
	for _, digest := range report.Receipt.Steps {
		c.answered[digest], c.registers = len(c.registers), append(c.registers, register{})
	}
	for k, key := range report.Receipt.Keys {
		seen := observation{report.Widths[k], report.Names[k]}
		if first, ok := c.observed[key]; ok {
			seen.mustHave(first.width)
		}
		c.observed[key] = seen
	}
}

// isCertain reports whether err is an error that no guessed width can have caused.
func (c *compiler) isCertain(err error) bool {
	return err != nil && (c.guessed == nil || errors.Is(err, fault.ErrInternal))
}

// digest is the same for steps that give the same result.
func (s Step) digest() string {
	sum := sha256.Sum256(fault.Must(json.Marshal(s)))
	return fmt.Sprintf("%x", sum[:16])
}

// addStep returns the register of a step that gives value, or waiting.
func (c *compiler) addStep(step Step, value *formula.Expr) int {
	if slices.ContainsFunc(step.Inputs, func(k int) bool { return k == waiting || c.registers[k].reported }) {
		return waiting
	}
	if len(c.answered) > 0 {
		if k, ok := c.answered[step.digest()]; ok {
			c.registers[k] = register{Step: step, value: value}
			return k
		}
	}
	reported := step.Call != nil && step.Call.Method == Points && !step.Call.Exact
	if reported {
		c.report = append(c.report, len(c.registers))
	}
	c.registers = append(c.registers, register{step, value, reported})
	return len(c.registers) - 1
}

// A chunk has a few MB of entries, and enough points for fast triangular solves.
const chunkEntries, leastChunk = 1 << 19, 256

// chunk returns Round.Chunk. Only the sections of a posterior are wide enough to matter.
func chunk(nodes []*algebra.Node, job Job) int {
	width := 0
	for _, n := range nodes {
		if n.IsConditioned() {
			width = max(width, n.Args[0].Int())
		}
	}
	if job != Elwise || width <= 1 {
		return 0
	}
	return max(leastChunk, chunkEntries/width)
}
