package evaluate

import (
	"context"
	"fmt"
	"sync"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// memo is the context key of the results that the parts of one evaluation share.
// A posterior of a posterior needs each earlier one at the same points again and
// again. Computed each time, a chain of them would take exponential time.
type memo struct{}

type memoKey struct {
	object         any
	detail, points string
}

// callMemoized calls a part of a posterior, unless this evaluation has made that call.
func (r *run) callMemoized(object algebra.Object, call *lower.Call, at *mat.Dense) mat.Matrix {
	results, ok := r.ctx.Value(memo{}).(*sync.Map)
	if !ok {
		results = new(sync.Map)
		r.ctx = context.WithValue(r.ctx, memo{}, results)
	}
	packed := mat.DenseCopyOf(at).RawMatrix()
	bytes := unsafe.String((*byte)(unsafe.Pointer(&packed.Data[0])), 8*len(packed.Data))
	key := memoKey{object.Key(), fmt.Sprint(packed.Cols, call.Partials), bytes}
	result, ok := results.Load(key)
	if !ok {
		result = fault.Must(object.(Callable).Call(r.ctx, call, []*mat.Dense{at}))
		results.Store(key, result)
	}
	return result.(mat.Matrix)
}
