package formula

// Random leaves. Each point or pair gets an independent draw, which has no
// derivative.
const (
	OpUniform Op = "uniform"
	OpNormal  Op = "normal"
)

// KeyWidth and KeyBits describe a key: integers small enough to be exact in
// float32, to which a replaying host may round parameters.
const (
	KeyWidth = 2
	KeyBits  = 24
)

// Noise is a source of draws. Natively, a draw depends only on the key, the
// stream, the shapes of the call and its place in them, so a gradient program
// sees the draws of its value.
type Noise struct {
	// Key is a parameter of width KeyWidth.
	Key    *Expr
	Stream int
	// Axes is Rows or Pairs.
	Axes Axes
}

// Next returns a source that is independent of n.
func (n Noise) Next() Noise {
	n.Stream++
	return n
}

// Uniform returns draws strictly inside (0, 1).
func (n Noise) Uniform() *Expr { return n.draw(OpUniform) }

// Normal returns standard normal draws.
func (n Noise) Normal() *Expr { return n.draw(OpNormal) }

func (n Noise) draw(op Op) *Expr {
	g := n.Key.graph
	return g.intern(Expr{Op: op, Args: []*Expr{n.Key, g.Const(float64(n.Stream))}, Axes: n.Axes, Width: 1})
}

func init() {
	for _, op := range []Op{OpUniform, OpNormal} {
		ops[op] = rules{
			chain: func(*Expr, int, *Expr) *Expr { return nil },
			rebuild: func(e *Expr, args []*Expr) *Expr {
				return Noise{args[0], int(args[1].Value), e.Axes}.draw(e.Op)
			},
		}
	}
}
