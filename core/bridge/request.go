// Package bridge serves the Python package. Go programs have no use for it, and
// it may change in any release.
//
// All work arrives through Serve, as one kind of request: a header line, a body,
// and some arrays. The header is a tag, which says what to do and how to read the
// body. A request that will come again has a hash of its body after the tag and a
// space, and is decoded only once.
//
// The bridge keeps no state between calls of Python functions, but for caches that
// may vanish.
package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unsafe"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/fault"
)

// A handler is a decoded request. Neither the arrays nor their shapes outlast serve.
type handler interface {
	serve(ctx context.Context, arrays []tile.Array) string
}

type handlerFunc func(ctx context.Context, arrays []tile.Array) string

func (f handlerFunc) serve(ctx context.Context, arrays []tile.Array) string { return f(ctx, arrays) }

// decoders has a function for each tag. Decoders and handlers raise their errors as faults.
var decoders = map[string]func(body string) handler{}

// register adds a tag. Call it from init.
func register(tag string, decode func(body string) handler) { decoders[tag] = decode }

// registerJSON adds a tag whose body and answer are JSON.
func registerJSON[Body any](tag string, answer func(ctx context.Context, body Body, arrays []tile.Array) any) {
	register(tag, func(text string) handler {
		body := fromJSON[Body](text)
		return handlerFunc(func(ctx context.Context, arrays []tile.Array) string { return toJSON(answer(ctx, body, arrays)) })
	})
}

func fromJSON[T any](text string) (value T) {
	fault.Check(json.Unmarshal([]byte(text), &value))
	return value
}

func toJSON(value any) string { return string(fault.Must(json.Marshal(value))) }

// Serve answers the request whose text is the first array of a frame. A panic
// would abort Python, so it becomes an error.
func Serve(frame int64) (_ string, err error) {
	defer fault.Recover(&err)
	s := readFrame(frame)
	defer s.release()
	return handlerOf(elements[byte](s.arrays[0])).serve(host.Context(), s.arrays[1:]), nil
}

// handlerBytes bounds the text of the cached requests. Their handlers take about 20 times as much.
const handlerBytes = 2 << 20

var handlers cache.Cache[string, handler]

func handlerOf(request []byte) handler {
	line, body, _ := bytes.Cut(request, []byte("\n"))
	header := unsafe.String(unsafe.SliceData(line), len(line))
	tag, _, hashed := strings.Cut(header, " ")
	if hashed {
		if cached := handlers.Get(header); cached != nil {
			return *cached
		}
	}
	decode := decoders[tag]
	if decode == nil {
		fault.Raise(fmt.Errorf("%w: no request has the tag %q", fault.ErrInternal, tag))
	}
	decoded := decode(string(body))
	if hashed {
		cached := decoded
		// The cost is capped, or one huge program would evict its own gradient on every call.
		handlers.Put(string(line), &cached, min(len(request), handlerBytes/32), handlerBytes)
	}
	return decoded
}
