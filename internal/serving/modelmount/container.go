package modelmount

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"strings"

	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// BestContainer returns the enabled container of the given type that matches uri most
// specifically, or nil. Among equals, any other name beats "default", and then the first name wins.
func BestContainer(all []v1alpha1.ClusterStorageContainer, workload v1alpha1.WorkloadType, uri string) *v1alpha1.ClusterStorageContainer {
	var best *v1alpha1.ClusterStorageContainer
	bestScore := -1
	for i := range all {
		c := &all[i]
		if ptr.Deref(c.Disabled, false) || cmp.Or(c.Spec.WorkloadType, v1alpha1.InitContainer) != workload {
			continue
		}
		score := specificity(c, uri)
		if score > bestScore || (score == bestScore && best != nil && winsTie(c.Name, best.Name)) {
			best, bestScore = c, score
		}
	}
	return best
}

func winsTie(name, other string) bool {
	return name != "default" && (other == "default" || name < other)
}

// specificity is the number of characters of uri that c's best format spells out, or -1 if none matches.
func specificity(c *v1alpha1.ClusterStorageContainer, uri string) int {
	score := -1
	for _, format := range c.Spec.SupportedURIFormats {
		if format.Prefix != "" {
			if strings.HasPrefix(uri, format.Prefix) {
				score = max(score, len(format.Prefix))
			}
		} else if p := compile(format.Regex); p.regexp != nil && p.regexp.MatchString(uri) {
			score = max(score, p.literals)
		}
	}
	return score
}

type pattern struct {
	regexp   *regexp.Regexp
	literals int
}

// patterns saves compiling every container's expressions on every reconcile.
var patterns = lru.New(256)

// compile returns a pattern without a regexp for an empty or invalid expression.
func compile(expr string) pattern {
	if known, found := patterns.Get(expr); found {
		return known.(pattern)
	}
	var p pattern
	if tree, err := syntax.Parse(expr, syntax.Perl); err == nil && expr != "" {
		p.regexp, _ = regexp.Compile(expr)
		p.literals = literals(tree)
	}
	patterns.Add(expr, p)
	return p
}

// literals counts the fixed characters that every match of an expression has.
func literals(re *syntax.Regexp) (n int) {
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			n += literals(sub)
		}
	case syntax.OpAlternate:
		n = literals(re.Sub[0])
		for _, sub := range re.Sub[1:] {
			n = min(n, literals(sub))
		}
	}
	return n
}
