package graph

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

const maxCondition = 4096

// A Condition is a GJSON path. The empty one matches nothing.
type Condition string

// Matches reports whether the path finds anything in document, even false or null. The document must have
// passed httpbody.ValidJSON, which also bounds its depth.
func (c Condition) Matches(document []byte) bool {
	return c != "" && gjson.GetBytes(document, string(c)).Exists()
}

// ParseCondition checks the syntax of a path. GJSON itself reports no syntax errors, so a mistake would
// just never match.
func ParseCondition(text string) (Condition, error) {
	if len(text) > maxCondition {
		return "", fmt.Errorf("a condition may have at most %d bytes", maxCondition)
	}
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "$.") || strings.HasPrefix(text, "$[") {
		return "", errors.New("this is JSONPath; write a GJSON path, such as instances.#(age>10)")
	}
	return Condition(text), checkSyntax(text)
}

var closers = map[byte]byte{'(': ')', '[': ']', '{': '}'}

func checkSyntax(path string) error {
	var open []byte
	for i := 0; i < len(path); i++ {
		switch c := path[i]; {
		case c == '\\':
			if i++; i == len(path) {
				return errors.New("it ends in a backslash that escapes nothing")
			}
		case c == '"':
			if i = closingQuote(path, i); i < 0 {
				return errors.New("a quotation mark is not closed")
			}
		case closers[c] != 0:
			open = append(open, closers[c])
		case c == ')' || c == ']' || c == '}':
			if len(open) == 0 || open[len(open)-1] != c {
				return fmt.Errorf("the %q at position %d closes nothing", c, i+1)
			}
			open = open[:len(open)-1]
		case len(open) == 0:
			if err := checkOutsideQuery(path, i); err != nil {
				return err
			}
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("a closing %q is missing", open[len(open)-1])
	}
	return nil
}

func checkOutsideQuery(path string, i int) error {
	switch rest := path[i:]; {
	case strings.HasPrefix(rest, "==") || strings.HasPrefix(rest, "!=") || rest[0] == '<' || rest[0] == '>':
		return errors.New(`a comparison works only inside a query, as in [@this].#(kind=="dog")`)
	case rest == "." || rest == "|":
		return fmt.Errorf("nothing follows the last %q", rest[0])
	}
	return nil
}

// closingQuote returns the index of the end of the string that starts at start, or -1.
func closingQuote(path string, start int) int {
	for i := start + 1; i < len(path); i++ {
		switch path[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return -1
}
