package compose

import (
	"regexp"
	"strings"
)

// A user's arguments may hold a chat template, whose braces are another language's. These patterns
// tell which pairs of braces are Go template actions that are meant for Berth.
var (
	action = regexp.MustCompile("^\\{\\{(?:`[^`]*`|[^`])*?\\}\\}")
	// A reference is to the service, to a function, or is a raw string, which is how one writes "{{" in Go.
	reference = regexp.MustCompile("^\\{\\{-?\\s*`|^[^']*(?:\\{\\{|[\\s(|$])" +
		`(?:(?:ChildName|shutdownTimeout|kvTransferConfig)\b|\.(?:Spec|ObjectMeta|GlobalConfig|Status|Name|Namespace|Labels|Annotations|Generation|UID)\b)`)
	// anyField takes a misspelt reference for one too.
	anyField = regexp.MustCompile(`^[^']*(?:\{\{|[\s(|$])\.[A-Za-z]`)
	// structure belongs to the references around it.
	structure = regexp.MustCompile(`^\{\{-?\s*(?:(?:else|end)\b|(?:if|with|range)\s|/\*)|^[^']*(?:\{\{|[\s(|])[.$]`)
)

// maxAction bounds how far the end of an action is looked for, in bytes.
const maxAction = 1024

// asTemplate returns text as a Go template in which all other braces are quoted, and whether it
// refers to anything at all. If strict, a reference to any field counts.
func asTemplate(text string, strict bool) (template string, isTemplate bool) {
	var out strings.Builder
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			return out.String() + text, isTemplate
		}
		before, found := text[:start], leadingAction(text[start:], strict)
		refers := reference.MatchString(found) || (strict && anyField.MatchString(found))
		switch {
		case refers || structure.MatchString(found):
			isTemplate = isTemplate || refers
			before, found, text = trimSpaces(before, found, text[start+len(found):])
		case strings.HasPrefix(text[start:], "{{{"):
			found, text = `{{"{"}}`, text[start+1:]
		default:
			found, text = `{{"{{"}}`, text[start+2:]
		}
		out.WriteString(before)
		out.WriteString(found)
	}
}

// trimSpaces acts on an action's trim markers, which here take spaces and leave line breaks. KServe
// ran templates over JSON, where a line break is no white space, and scripts rely on that.
func trimSpaces(before, action, after string) (_, _, _ string) {
	if rest, trims := strings.CutPrefix(action, "{{- "); trims {
		before, action = strings.TrimRight(before, " "), "{{"+rest
	}
	if rest, trims := strings.CutSuffix(action, " -}}"); trims {
		action, after = rest+"}}", strings.TrimLeft(after, " ")
	}
	return before, action, after
}

// leadingAction returns the action that text starts with, or "" if those braces open none.
func leadingAction(text string, strict bool) string {
	text = text[:min(len(text), maxAction)]
	found := action.FindString(text)
	if found == "" && strict {
		found = text // so that a missing "}}" is reported
	}
	if code, _, _ := strings.Cut(found, "`"); code != "" && strings.Contains(code[1:], "{{") {
		return ""
	}
	return found
}
