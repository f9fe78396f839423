package algebra

import (
	"fmt"
	"strconv"
	"strings"
)

// Display writes n as text, or as LaTeX. format writes each argument.
func (n *Node) Display(latex bool, format func(Arg) string) string {
	d := display{latex: latex, format: format}
	d.node(n)
	return d.text.String()
}

// String writes n as text.
func (n *Node) String() string { return n.Display(false, Arg.String) }

// String writes a in the way of Go.
func (a Arg) String() string {
	switch a.Form {
	case None:
		return "None"
	case Number:
		return strconv.FormatFloat(a.Values[0], 'g', -1, 64)
	case List:
		return strings.ReplaceAll(fmt.Sprint(a.Values), " ", ", ")
	case Tensor:
		return "a tensor"
	}
	return fmt.Sprint(a.Object)
}

type display struct {
	text   strings.Builder
	latex  bool
	format func(Arg) string
}

func (d *display) write(text string) { d.text.WriteString(text) }
func (d *display) arg(a Arg)         { d.write(d.format(a)) }
func (d *display) name(name string)  { d.either(name, `\mathrm{`+name+`}`) }

// argOf writes argument k of n. Columns and counts are not for users to format.
func (d *display) argOf(n *Node, k int) {
	switch arg, kind := n.Args[k], n.Spec(k).Type; {
	case arg.Form == None:
		d.name("None")
	case kind == Integer || kind == Integers:
		d.write(arg.String())
	default:
		d.arg(arg)
	}
}

func (d *display) either(text, latex string) {
	if d.latex {
		text = latex
	}
	d.write(text)
}

func (d *display) node(n *Node) {
	if n.open().Kind.show == nil {
		d.call(n.Kind.Name, n)
	} else {
		n.Kind.show(d, n)
	}
}

func (d *display) parenthesised(wanted bool, n *Node) {
	if wanted {
		d.either("(", `\left(`)
		defer d.either(")", `\right)`)
	}
	d.node(n)
}

// call writes a name and then the arguments. A kind that was registered from
// outside shows its operands first.
func (d *display) call(name string, n *Node) {
	shown := len(n.kids) > 0 || len(n.Args) > 0 && !n.Spec(0).Hidden
	if d.name(name); !d.latex || n.Kind.show == nil && shown {
		d.tuple(n)
	}
}

func (d *display) tuple(n *Node) {
	d.write("(")
	separator := ""
	for _, kid := range n.kids {
		if n.Kind.show == nil {
			d.write(separator)
			d.node(kid)
			separator = ", "
		}
	}
	for k := range n.Args {
		if !n.Spec(k).Hidden {
			d.write(separator)
			d.argOf(n, k)
			separator = ", "
		}
	}
	d.write(")")
}

// atomic reports whether n reads as one item, whatever stands beside it.
func (n *Node) atomic() bool {
	switch n.Kind {
	case TensorProduct:
		return len(n.open().Args) == 1
	case Reversed, Posterior, PosteriorMean:
		return true
	}
	return n.Kind.Kids == 0 || n.Kind.show == nil
}

func infix(text, latex string) func(*display, *Node) {
	return func(d *display, n *Node) {
		d.parenthesised(!n.kids[0].atomic(), n.kids[0])
		if d.either(text, latex); len(n.Args) == 1 {
			d.argOf(n, 0)
		} else {
			d.tuple(n)
		}
	}
}

func (d *display) sum(n *Node) {
	for k, term := range n.Operands(Sum) {
		c, rest := split(term)
		switch {
		case k == 0:
			d.node(term)
		case c.Values[0] >= 0:
			d.write(" + ")
			d.node(term)
		default:
			d.write(" - ")
			term = scale(Arg{Form: Number, Values: []float64{-c.Values[0]}, Whole: c.Whole}, rest)
			d.parenthesised(term.Kind == Sum, term)
		}
	}
}

func (d *display) product(n *Node) {
	for k, factor := range n.Factors() {
		if k > 0 {
			d.either(" * ", ` \cdot `)
		}
		if factor.Node == nil {
			d.arg(factor.Scale)
		} else {
			d.parenthesised(!factor.Node.atomic(), factor.Node)
		}
	}
}
