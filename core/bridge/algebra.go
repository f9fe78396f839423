package bridge

import (
	"errors"
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	_ "github.com/mercer-ml/mercer/core/kernel" // It registers the kernels.
)

// hostObject is something of Python's. classes has a number for each object's
// identity, which equal objects share.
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

// classed reads identities and their classes, in turn.
func classed(numbers string) algebra.Objects {
	classes, fields := map[uint64]uint64{}, strings.Fields(numbers)
	for k := 0; k < len(fields); k += 2 {
		classes[fault.Must(strconv.ParseUint(fields[k], 10, 64))] = fault.Must(strconv.ParseUint(fields[k+1], 10, 64))
	}
	return func(id uint64) algebra.Object { return hostObject{id, classes} }
}

// Operate applies an operation to the views of its operands, one a line, and
// to some tokens. It answers "?" if it needs OperateOnListing instead.
//
// An operation that builds something answers with a view if that is plainly the
// operation's own node, or else with "+" and the result's algebra.Additions.
func Operate(operation, views, tokens string) (string, error) {
	answer, err := operate(operation, algebra.ParseViews, views, tokens, unclassed)
	if errors.Is(err, algebra.ErrClosed) {
		return "?", nil
	}
	return answer, err
}

// OperateOnListing is Operate on whole expressions.
func OperateOnListing(operation, listing, tokens, classes string) (_ string, err error) {
	defer fault.Recover(&err)
	return operate(operation, algebra.ParseListing, listing, tokens, classed(classes))
}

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

// Leaf returns the view of a kernel or mean that has no operands.
func Leaf(kind string, mean bool, tokens string) (_ string, err error) {
	defer fault.Recover(&err)
	return view(algebra.New(algebra.Lookup(kind), mean, nil, algebra.ParseArgs(tokens, unclassed)...)), nil
}

func view(n *algebra.Node) string      { return string(n.AppendView(make([]byte, 0, 256))) }
func additions(n *algebra.Node) string { return "+" + algebra.Additions(n) }
