package bridge

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/algebra/algebratest"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// send makes a request as the C glue does.
func send(request string, matrices ...*mat.Dense) (string, error) {
	// Only the frame refers to these, so they must not be on a stack, which can move.
	var pinned runtime.Pinner
	defer pinned.Unpin()
	address := func(p unsafe.Pointer) int {
		pinned.Pin(p)
		return int(uintptr(p))
	}
	frame := []int{0, address(unsafe.Pointer(&[]byte(request)[0])), 1, 1, len(request), 1}
	for _, a := range matrices {
		raw := a.RawMatrix()
		frame = append(frame, address(unsafe.Pointer(unsafe.SliceData(raw.Data))), 8, 2, raw.Rows, raw.Cols, 8*raw.Stride, 8)
	}
	frame[0] = len(frame)
	return Serve(int64(address(unsafe.Pointer(&frame[0]))))
}

// listingOf writes whole expressions as Python does.
func listingOf(roots ...*algebra.Node) string {
	nodes := algebra.Nodes(roots...)
	lines := func(some []*algebra.Node) string {
		var numbers []string
		for _, n := range some {
			numbers = append(numbers, fmt.Sprint(slices.Index(nodes, n)))
		}
		return strings.Join(numbers, " ")
	}
	var text strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&text, "%s|%s\n", lines(n.Kids()), view(n))
	}
	return text.String() + lines(roots)
}

func TestACompiledExpressionGivesItsValues(t *testing.T) {
	ran := 0
	algebratest.Each(200, 3, func(e algebratest.Example, random *rand.Rand) {
		request := roundRequest{Request: lower.Request{Job: lower.Dense, X: 2, Y: 2}, Listing: listingOf(e.Node)}
		round := fromJSON[[]lower.Round](fault.Must(send("expression.next_round\n" + toJSON(request))))[0]
		if round.Steps != nil {
			return
		}
		nodes, params := algebra.Nodes(e.Node), []float64{}
		for _, k := range round.Output.Params {
			slot := algebra.Slots(nodes)[k]
			params = append(params, nodes[slot.Node].Args[slot.Arg].Values...)
		}
		packed := mat.NewDense(1, len(params)+1, append(params, 0))
		raw := packed.RawMatrix()
		raw.Cols--
		packed.SetRawMatrix(raw)
		x, y, found := algebratest.Points(random, 3), algebratest.Points(random, 2), mat.NewDense(3, 2, nil)
		fault.Must(send("program\n"+toJSON(round.Output.Program), packed, x, y, found))
		require.True(t, mat.EqualApprox(e.Matrix(x, y), found, 1e-10), "%v", e.Node)
		ran++
	})
	assert.Greater(t, ran, 100)
}

func TestAnOperationOnViewsAgreesWithTheAlgebra(t *testing.T) {
	answered := 0
	algebratest.Each(300, 2, func(e algebratest.Example, random *rand.Rand) {
		a, b := e.Node, algebratest.Random(random, 1).Node
		kind := []*algebra.Kind{algebra.Sum, algebra.Product}[random.IntN(2)]
		want := kind.Build(false, []*algebra.Node{a, b})
		answer := fault.Must(send(fmt.Sprintf("expression.operate\n%s\n\n%s\n%s", kind.Name, view(a), view(b))))
		if answer == "?" {
			answer = fault.Must(send(fmt.Sprintf("expression.operate_whole\n%s\n\n\n%s", kind.Name, listingOf(a, b))))
		} else {
			answered++
		}
		// A result that is not one of the operands' own nodes comes with its view.
		if !slices.Contains(algebra.Nodes(a, b), want) {
			require.Contains(t, answer, view(want), "%s of %v and %v", kind.Name, a, b)
		}
	})
	assert.Greater(t, answered, 200)
}

func TestAHashedRequestIsDecodedOnce(t *testing.T) {
	decoded, tag := 0, fmt.Sprint("test.echo", rand.Uint64())
	register(tag, func(body string) handler {
		decoded++
		return handlerFunc(func(_ context.Context, arrays []tile.Array) string { return fmt.Sprint(body, len(arrays)) })
	})
	for range 3 {
		assert.Equal(t, "a1", fault.Must(send(tag+" 1\na", mat.NewDense(1, 1, nil))))
		assert.Equal(t, "b0", fault.Must(send(tag+" 2\nb")))
	}
	assert.Equal(t, 2, decoded)
	assert.Equal(t, "c0", fault.Must(send(tag+"\nc")))
	assert.Equal(t, "d0", fault.Must(send(tag+"\nd")))
}

func TestFailuresComeBackAsErrorsOfTheirKind(t *testing.T) {
	_, err := send("no.such.tag\n")
	assert.True(t, host.IsInternal(err))
	_, err = send("program\nnull")
	assert.True(t, host.IsInternal(err), "a panic must not escape")
	_, err = send("expression.leaf\nEQ M ")
	assert.True(t, host.IsTypeError(err))
	_, err = send("expression.leaf\nRQ K n-1")
	assert.EqualError(t, err, "alpha must be finite and positive, got -1")
}
