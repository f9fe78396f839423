package algebra

import (
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// A token is an argument as it passes to and from a host:
//
//	-                                None
//	n2  n2.0                         a number, written as an integer or not
//	v1.0,2.5                         a list
//	t<id>:<width>                    a tensor
//	o<id>                            an object
//	p<id>:<0|1>:<lo>:<hi>:<prior>:…  a pin, on the token that follows

// Objects finds the object that a host has given an identity.
type Objects func(id uint64) Object

// ParseArg reads a token.
func ParseArg(token string, objects Objects) Arg {
	switch form, rest := token[0], token[1:]; form {
	case 'n', 'v':
		arg := Arg{Form: List, Whole: !strings.ContainsAny(rest, ".en")}
		if form == 'n' {
			arg.Form = Number
		}
		for rest != "" {
			arg.Values = append(arg.Values, parseFloat(cut(&rest, ',')))
		}
		return arg
	case 't':
		return Arg{Form: Tensor, ID: parseUint(cut(&rest, ':'), 10), width: int(parseUint(rest, 10))}
	case 'o':
		id := parseUint(rest, 10)
		return Arg{Form: Opaque, ID: id, Object: objects(id)}
	case 'p':
		pin := Pin{ID: parseUint(cut(&rest, ':'), 10), Fixed: cut(&rest, ':') == "1"}
		pin.Lower, pin.Upper = parseFloat(cut(&rest, ':')), parseFloat(cut(&rest, ':'))
		pin.Prior = ParsePrior(cut(&rest, ':'))
		arg := ParseArg(rest, objects)
		arg.Pin = &pin
		return arg
	}
	return Arg{}
}

// ParseArgs reads tokens that are separated by spaces.
func ParseArgs(tokens string, objects Objects) []Arg {
	var args []Arg
	for tokens != "" {
		args = append(args, ParseArg(cut(&tokens, ' '), objects))
	}
	return args
}

// cut removes and returns the text before the first separator.
func cut(text *string, separator byte) (before string) {
	if k := strings.IndexByte(*text, separator); k >= 0 {
		before, *text = (*text)[:k], (*text)[k+1:]
	} else {
		before, *text = *text, ""
	}
	return before
}

func parseFloat(text string) float64         { return fault.Must(strconv.ParseFloat(text, 64)) }
func parseUint(text string, base int) uint64 { return fault.Must(strconv.ParseUint(text, base, 64)) }

// Token writes a for a host.
func (a Arg) Token() string { return string(a.appendToken(nil)) }

func (a *Arg) appendToken(text []byte) []byte {
	if pin := a.Pin; pin != nil {
		fixed := ":0:"
		if pin.Fixed {
			fixed = ":1:"
		}
		text = append(strconv.AppendUint(append(text, 'p'), pin.ID, 10), fixed...)
		text = append(strconv.AppendFloat(text, pin.Lower, 'g', -1, 64), ':')
		text = append(strconv.AppendFloat(text, pin.Upper, 'g', -1, 64), ':')
		text = append(append(text, pin.Prior.Token()...), ':')
	}
	text = append(text, "-nvto"[a.Form])
	if a.Form == Tensor || a.Form == Opaque {
		text = strconv.AppendUint(text, a.ID, 10)
	}
	if a.Form == Tensor {
		text = strconv.AppendInt(append(text, ':'), int64(a.width), 10)
	}
	for k, v := range a.Values {
		if k > 0 {
			text = append(text, ',')
		}
		if a.Whole {
			text = strconv.AppendInt(text, int64(v), 10)
		} else {
			text = strconv.AppendFloat(text, v, 'e', -1, 64)
		}
	}
	return text
}
