package parallel

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// A helper is a goroutine that works beside the caller. Waking its thread takes as
// long as a kernel matrix of 300 points. So a helper that has finished spins for a
// moment ("watches") in case another call comes, and calls in a loop can then share
// even a little work.
const (
	linger = 150 * time.Microsecond
	// workToShare is the least work for each thread that repays a watching helper.
	workToShare = 3 * time.Microsecond
	// workToWake is the least that repays starting one.
	workToWake = 50 * time.Microsecond
)

var (
	// offer is the call that watching helpers may join.
	offer    atomic.Pointer[crew]
	watching atomic.Int64
	// mostWatching leaves a processor free for the next caller.
	mostWatching = int64(runtime.GOMAXPROCS(0) - 1)
	// lastCall is when a call that could be shared last began or ended.
	lastCall atomic.Int64
	epoch    = time.Now()
)

func now() time.Duration { return time.Since(epoch) }

// inLoop reports whether a helper of the last call is, or would have been, still watching.
func inLoop() bool {
	t := now()
	return t-time.Duration(lastCall.Swap(int64(t))) < linger
}

// Team, if set, runs work on the caller and on threads of the host's, and waits
// for them. It returns false at once if the caller has no such threads.
var Team func(work func(isCaller bool)) bool

// borrow does the work of c on the host's threads, if it lends any.
func borrow(ctx context.Context, c *crew) bool {
	return Team != nil && Team(func(isCaller bool) {
		if isCaller {
			c.work(ctx, 0)
		} else {
			c.join()
		}
	})
}

// join works for c, if it has a place left.
func (c *crew) join() {
	if worker := c.joined.Add(1); worker < c.workers {
		c.work(context.Background(), int(worker))
	}
}

// recruit offers c to the watching helpers, and starts as many more as it needs.
func recruit(c *crew) {
	missing := c.workers - 1 - watching.Load()
	offer.Store(c)
	if missing <= 0 {
		return
	}
	// They count as watching at once, or calls in a loop would each start their own.
	watching.Add(missing)
	for range missing {
		go help()
	}
	// The newest goroutine is kept for this thread, and is the last to be
	// stolen. An empty one in that place lets the others start at once.
	go func() {}()
}

func dismiss(c *crew) {
	offer.CompareAndSwap(c, nil)
	lastCall.Store(int64(now()))
}

// help joins the calls on offer, until none has come for a moment.
func help() {
	for c := watch(nil); c != nil; c = watch(c) {
		c.join()
		watching.Add(1)
	}
}

// watch waits for a call other than last, and then stops counting as watching.
func watch(last *crew) *crew {
	fresh := func() *crew {
		if c := offer.Load(); c != last {
			return c
		}
		return nil
	}
	for start := now(); fresh() == nil && watching.Load() <= mostWatching && now()-start < linger; {
	}
	watching.Add(-1)
	// A call that came just now has counted on this helper.
	return fresh()
}
