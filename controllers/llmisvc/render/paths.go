package render

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// publicPaths returns the paths of the model server that callers outside the cluster may reach, each with all below it.
func (res *Resolved) publicPaths() []string {
	paths := slices.Clone(res.profile().Paths)
	for _, extra := range res.Spec.Router.ExtraPaths {
		if extra = path.Clean("/" + extra); extra == "/" {
			return []string{extra}
		} else if !slices.Contains(paths, extra) {
			paths = append(paths, extra)
		}
	}
	return paths
}

// narrow lets each rule that reaches all of the model server reach only paths. It does so for any
// preset, since KServe's and older ones of Berth's may still be installed.
func narrow(rules []gatewayv1.HTTPRouteRule, paths []string) (narrowed []gatewayv1.HTTPRouteRule) {
	if slices.Contains(paths, "/") {
		return rules
	}
	for _, rule := range rules {
		if !reachesAll(rule) {
			narrowed = append(narrowed, rule)
			continue
		}
		var parts []gatewayv1.HTTPRouteRule
		for _, allowed := range paths {
			switch one := ruleFor(rule, allowed); {
			case slices.ContainsFunc(rules, func(own gatewayv1.HTTPRouteRule) bool { return reflect.DeepEqual(own.Matches, one.Matches) }):
				// The preset sends this path elsewhere already, such as to the pool.
			case len(parts) > 0 && prefixRewrite(one) == nil:
				parts[0].Matches = append(parts[0].Matches, one.Matches...)
			default:
				parts = append(parts, one) // A rule that rewrites a prefix may have only one match.
			}
		}
		narrowed = append(narrowed, parts...)
	}
	return narrowed
}

// reachesAll reports whether a rule passes on whatever is below a prefix, as a path from the server's root.
func reachesAll(rule gatewayv1.HTTPRouteRule) bool {
	if rewrite := prefixRewrite(rule); rewrite != nil {
		return strings.Trim(*rewrite, "/") == ""
	}
	return len(rule.Matches) == 0 || slices.ContainsFunc(rule.Matches, func(m gatewayv1.HTTPRouteMatch) bool { return prefixOf(m) == "/" })
}

// prefixRewrite returns the place of what a rule puts instead of the matched prefix, or nil.
func prefixRewrite(rule gatewayv1.HTTPRouteRule) *string {
	for _, filter := range rule.Filters {
		if filter.URLRewrite != nil && filter.URLRewrite.Path != nil {
			return filter.URLRewrite.Path.ReplacePrefixMatch
		}
	}
	return nil
}

// prefixOf returns "" for a match on anything but a prefix.
func prefixOf(match gatewayv1.HTTPRouteMatch) string {
	given := ptr.Deref(match.Path, gatewayv1.HTTPPathMatch{})
	if ptr.Deref(given.Type, gatewayv1.PathMatchPathPrefix) != gatewayv1.PathMatchPathPrefix {
		return ""
	}
	return ptr.Deref(given.Value, "/")
}

// ruleFor returns a copy of a rule that reachesAll, which reaches only the allowed path.
func ruleFor(all gatewayv1.HTTPRouteRule, allowed string) gatewayv1.HTTPRouteRule {
	rule := *all.DeepCopy()
	rule.Name = nil // Names must be unique.
	if len(rule.Matches) == 0 {
		rule.Matches = make([]gatewayv1.HTTPRouteMatch, 1)
	}
	rewrite := prefixRewrite(rule)
	for i, match := range rule.Matches {
		if prefix := prefixOf(match); prefix == "/" || rewrite != nil {
			rule.Matches[i].Path = &gatewayv1.HTTPPathMatch{Type: new(gatewayv1.PathMatchPathPrefix), Value: new(path.Join(prefix, allowed))}
		}
	}
	if rewrite != nil {
		*rewrite = allowed
	}
	return rule
}
