package bridge

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	_ "github.com/mercer-ml/mercer/core/kernel" // It registers the kernels.
)

// hostObject is a function or a kernel of a Python user's, known by its id. classes gives
// equal objects the same number. It is nil until Python has been asked to compare them.
type hostObject struct {
	id      uint64
	classes map[uint64]uint64
}

func (o hostObject) Key() any {
	if o.classes == nil {
		fault.Raise(algebra.ErrClosed)
	}
	return o.classes[o.id]
}

func (hostObject) String() string { return "a function" }

func unclassed(id uint64) algebra.Object { return hostObject{id: id} }

// classed reads a list of numbers: an id, its class, the next id, and so on.
func classed(numbers string) algebra.Objects {
	classes, fields := map[uint64]uint64{}, strings.Fields(numbers)
	for k := 0; k < len(fields); k += 2 {
		classes[fault.Must(strconv.ParseUint(fields[k], 10, 64))] = fault.Must(strconv.ParseUint(fields[k+1], 10, 64))
	}
	return func(id uint64) algebra.Object { return hostObject{id, classes} }
}

func init() {
	// The lines of the body are an operation, the tokens of its arguments, and the view of
	// each operand. The answer is "?" if the operands' views are not enough.
	register("expression.operate", answering(func(body string) string {
		operation, rest, _ := strings.Cut(body, "\n")
		tokens, views, _ := strings.Cut(rest, "\n")
		answer, err := operate(operation, algebra.ParseViews, views, tokens, unclassed)
		if errors.Is(err, algebra.ErrClosed) {
			return "?"
		}
		return fault.Must(answer, err)
	}))
	// The same on whole expressions: an operation, tokens, the objects' classes, and a listing.
	register("expression.operate_whole", answering(func(body string) string {
		parts := strings.SplitN(body, "\n", 4)
		return fault.Must(operate(parts[0], algebra.ParseListing, parts[3], parts[1], classed(parts[2])))
	}))
	// The view of a node without operands, from a line with its kind, K or M, and its tokens.
	register("expression.leaf", answering(func(body string) string {
		kind, rest, _ := strings.Cut(body, " ")
		return view(algebra.New(algebra.Lookup(kind), rest[0] == 'M', nil, algebra.ParseArgs(rest[2:], unclassed)...))
	}))
}

// answering decodes requests that take no arrays, and whose bodies are plain text.
// JSON would take several times as long as an operation does.
func answering(answer func(body string) string) func(string) handler {
	return func(body string) handler {
		return handlerFunc(func(context.Context, []tile.Array) string { return answer(body) })
	}
}

// operate answers an operation that builds something with a view, if the result is
// the operation's own node, or else with "+" and the result's algebra.Additions.
func operate(operation string, parse func(string, algebra.Objects) []*algebra.Node,
	text, tokens string, objects algebra.Objects,
) (_ string, err error) {
	defer fault.Recover(&err)
	operands, args := parse(text, objects), algebra.ParseArgs(tokens, objects)
	if other := operations[operation]; other != nil {
		return other(operands, args), nil
	}
	// Capitals name the kinds that simplify, and "new " comes before one that must not.
	name, plain := strings.CutPrefix(operation, "new ")
	kind := algebra.Lookup(name)
	if plain {
		return view(algebra.New(kind, operands[0].Mean, operands, args...)), nil
	}
	result := kind.Build(operands[0].Mean, operands, args...)
	if result.IsPlainly(kind, operands, args) {
		return view(result), nil
	}
	return additions(result), nil
}

func view(n *algebra.Node) string      { return string(n.AppendView(make([]byte, 0, 256))) }
func additions(n *algebra.Node) string { return "+" + algebra.Additions(n) }
