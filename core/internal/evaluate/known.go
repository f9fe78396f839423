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

// known is the context key of the results that the parts of one evaluation share.
// A posterior of a posterior needs each earlier one at the same points again and
// again. Computed each time, a chain of them would take exponential time.
type known struct{}

type knownCall struct {
	object         any
	detail, points string
}

// callOnce calls a part of a posterior, unless this evaluation has made that call.
func (r *run) callOnce(object algebra.Object, call *lower.Call, at *mat.Dense) mat.Matrix {
	results, ok := r.ctx.Value(known{}).(*sync.Map)
	if !ok {
		results = new(sync.Map)
		r.ctx = context.WithValue(r.ctx, known{}, results)
	}
	packed := mat.DenseCopyOf(at).RawMatrix()
	bytes := unsafe.String((*byte)(unsafe.Pointer(&packed.Data[0])), 8*len(packed.Data))
	key := knownCall{object.Key(), fmt.Sprint(packed.Cols, call.Partials), bytes}
	result, ok := results.Load(key)
	if !ok {
		result = fault.Must(object.(Callable).Call(r.ctx, call, []*mat.Dense{at}))
		results.Store(key, result)
	}
	return result.(mat.Matrix)
}
