package algebra

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// A host keeps each node as its kids, its arguments and a view from Go:
//
//	<kind> <K|M> <argument shapes>|<tokens>|<summary>|<each kid's summary>…
//
// An operation can then be applied to the views of its operands, in constant
// time. Nodes with the same text before the first bar compile alike.

// AppendShape appends all that the formula of n depends on, but for its kids.
func (n *Node) AppendShape(text []byte) []byte {
	text = append(append(text, n.Kind.Name...), " K"...)
	if n.Mean {
		text[len(text)-1] = 'M'
	}
	for k := range n.Args {
		text = append(text, ' ')
		switch arg := &n.Args[k]; {
		case arg.Form == Opaque:
			text = append(text, 'o')
		case n.Spec(k).Type > Vector:
			text = arg.appendToken(text)
		case n.Kind == Stretched && arg.extreme():
			text = append(text, 'x')
		default:
			text = strconv.AppendInt(text, int64(arg.Width()), 10)
		}
	}
	return text
}

// AppendView appends the view of n.
func (n *Node) AppendView(text []byte) []byte {
	text = append(n.AppendShape(text), '|')
	for k := range n.Args {
		if k > 0 {
			text = append(text, ' ')
		}
		text = n.Args[k].appendToken(text)
	}
	text = n.appendSummary(text)
	for _, kid := range n.kids {
		text = kid.appendSummary(text)
	}
	return text
}

// A summary is a kind and then three words, in six-bit digits that avoid all
// separators. Decimal would take as long as the rest of an operation.
const digitsPerWord, firstDigit = 11, '0'

func (n *Node) appendSummary(text []byte) []byte {
	text = append(append(text, '|'), n.Kind.Name...)
	for _, word := range [...]uint64{n.fingerprint[0], n.fingerprint[1], uint64(n.size)<<32 | uint64(n.depth)<<16 | uint64(n.traits)} {
		for range digitsPerWord {
			text = append(text, firstDigit+byte(word&63))
			word >>= 6
		}
	}
	return text
}

func (n *Node) parseSummary(text string) {
	var words [3]uint64
	name, digits := text[:len(text)-len(words)*digitsPerWord], text[len(text)-len(words)*digitsPerWord:]
	for k := range len(digits) {
		words[k/digitsPerWord] |= uint64(digits[k]-firstDigit) << (k % digitsPerWord * 6)
	}
	n.Kind = Lookup(name)
	n.summary = summary{Traits(words[2]), int(words[2] >> 32), int(uint16(words[2] >> 16)), fingerprint{words[0], words[1]}}
}

// parseView fills in n, and returns the summaries of its kids.
func (n *Node) parseView(view string, objects Objects) string {
	shape := cut(&view, '|')
	n.Mean = shape[strings.IndexByte(shape, ' ')+1] == 'M'
	n.Args = ParseArgs(cut(&view, '|'), objects)
	n.parseSummary(cut(&view, '|'))
	return view
}

// ParseViews reads the tops of some expressions, one a line. The host's
// numbering is each expression, followed by its kids.
func ParseViews(views string, objects Objects) []*Node {
	var roots []*Node
	for held := 1; views != ""; {
		view := cut(&views, '\n')
		family := make([]Node, strings.Count(view, "|")-1)
		root := &family[0]
		rest := root.parseView(view, objects)
		for k := range family {
			family[k].held = held
			if held++; k > 0 {
				kid := &family[k]
				kid.parseSummary(cut(&rest, '|'))
				kid.Mean, kid.closed = root.Mean, true
				root.kids = append(root.kids, kid)
			}
		}
		roots = append(roots, root)
	}
	return roots
}

// ParseListing reads whole expressions. Each line has the line numbers of a
// node's kids, a bar, and its view. The last has those of the roots.
func ParseListing(listing string, objects Objects) []*Node {
	nodes := make([]Node, strings.Count(listing, "\n"))
	lookUp := func(numbers string) (found []*Node) {
		for numbers != "" {
			found = append(found, &nodes[parseUint(cut(&numbers, ' '), 10)])
		}
		return found
	}
	for k := range nodes {
		line := cut(&listing, '\n')
		nodes[k].kids, nodes[k].held = lookUp(cut(&line, '|')), k+1
		nodes[k].parseView(line, objects)
	}
	return lookUp(listing)
}

// Held returns the host's number for n, or −1 if Go built it.
func (n *Node) Held() int { return n.held - 1 }

// Additions lists the nodes that a host lacks, kids first, in lines like those
// of a listing. A new node is named by a negative number: −1 for the first.
// The last line names root.
func Additions(root *Node) string {
	var text []byte
	added := map[*Node]int{}
	appendName := func(n *Node) {
		if n.held > 0 {
			text = strconv.AppendInt(text, int64(n.Held()), 10)
		} else {
			text = strconv.AppendInt(text, int64(-added[n]), 10)
		}
	}
	newKids := func(n *Node) []*Node {
		if n.held > 0 {
			return nil
		}
		return n.kids
	}
	for _, n := range formula.PostOrder([]*Node{root}, newKids) {
		if n.held > 0 {
			continue
		}
		for _, kid := range n.kids {
			appendName(kid)
			text = append(text, ' ')
		}
		text = append(n.AppendView(append(text, '|')), '\n')
		added[n] = len(added) + 1
	}
	appendName(root)
	return string(text)
}

// IsPlainly reports whether n is just kind applied to kids and args.
func (n *Node) IsPlainly(kind *Kind, kids []*Node, args []Arg) bool {
	sameArg := func(a, b Arg) bool {
		return a.Form == b.Form && a.Whole == b.Whole && slices.Equal(a.Values, b.Values)
	}
	return n.held == 0 && n.Kind == kind && slices.Equal(n.kids, kids) && slices.EqualFunc(n.Args, args, sameArg)
}
