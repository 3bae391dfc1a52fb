// Package signaturepolicy finds the signature policies that cover a service, and says what they forbid
// in its pods. The signatures themselves are checked in the pod, by the storage library.
package signaturepolicy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// ReasonUnchecked is the reason of the error for a pod whose model could not be checked.
	ReasonUnchecked = "SignatureRequired"
	// ReasonInvalid is the reason of the error for a policy that cannot be used.
	ReasonInvalid = "InvalidSignaturePolicy"

	// Annotation has the rules that a pod checks. The charts' admission policy looks for a policy's name in it.
	Annotation = "berth.serving.kserve.io/signature-rules"
	// Label has the Digest of those rules, since the managers' caches keep only a pod's labels.
	Label = "berth.serving.kserve.io/signature-digest"
	// maxRules keeps them below Linux's limit for one variable, which is 128 KiB.
	maxRules = 96 << 10
	// maxPolicies bounds the keys that one pass parses.
	maxPolicies = 32
)

// A Policy is one of either kind.
type Policy struct {
	// Name starts with the kind.
	Name string
	berthv1alpha1.SignatureRule
}

// Policies are those that cover one service, the administrator's first.
type Policies []Policy

// Kinds returns the two kinds of policy, whose CRDs may be absent.
func Kinds() []client.Object {
	return []client.Object{&berthv1alpha1.ClusterSignaturePolicy{}, &berthv1alpha1.SignaturePolicy{}}
}

// Find returns the policies that cover a service. Served says whether the cache may be asked for a kind.
func Find(ctx context.Context, cache client.Reader, served func(kind client.Object) bool, service client.ObjectKey) (found Policies, _ error) {
	var cluster berthv1alpha1.ClusterSignaturePolicyList
	var own berthv1alpha1.SignaturePolicyList
	for i, list := range []client.ObjectList{&cluster, &own} {
		if !served(Kinds()[i]) {
			continue
		}
		namespace := []string{metav1.NamespaceAll, service.Namespace}[i]
		if err := cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("listing signature policies: %w", err)
		}
	}
	for _, p := range cluster.Items {
		if matches(p.Spec.Namespaces, service.Namespace) && !matches(p.Spec.ExceptNamespaces, service.Namespace) {
			found = append(found, Policy{"ClusterSignaturePolicy " + p.Name, p.Spec.SignatureRule})
		}
	}
	for _, p := range own.Items {
		if len(p.Spec.Services) == 0 || matches(p.Spec.Services, service.Name) {
			found = append(found, Policy{"SignaturePolicy " + p.Name, p.Spec.SignatureRule})
		}
	}
	slices.SortFunc(found, func(a, b Policy) int { return cmp.Compare(a.Name, b.Name) })
	return found, nil
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return pattern == name || (open && strings.HasPrefix(name, prefix))
	})
}

// Mark writes the rules into pod's annotation. Partial is for a pod that needs only some files of the model.
func (all Policies) Mark(pod *corev1.PodTemplateSpec, partial bool) error {
	if len(all) > maxPolicies {
		return failure.Stall(ReasonInvalid, "%d signature policies cover this service, and %d may; merge them", len(all), maxPolicies)
	}
	var rules []origin.Rule
	for _, p := range all {
		rule := p.rule(partial)
		if err := rule.Validate(); err != nil {
			return failure.Stall(ReasonInvalid, "fix %s: %v", p.Name, err)
		}
		rules = append(rules, rule)
	}
	text, _ := json.Marshal(rules) // Strings always marshal.
	if len(text) > maxRules {
		return failure.Stall(ReasonInvalid, "the %d signature policies of this service have %d KiB together, and may have %d; merge or shorten them", len(all), len(text)>>10, maxRules>>10)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, Annotation, string(text))
	metav1.SetMetaDataLabel(&pod.ObjectMeta, Label, all.Digest())
	return nil
}

// Digest changes whenever the rules do. It is empty if there is no policy.
func (all Policies) Digest() string {
	if len(all) == 0 {
		return ""
	}
	var rules []origin.Rule
	for _, p := range all {
		rules = append(rules, p.rule(false))
	}
	sum, _ := digest.JSON(rules) // Strings always marshal.
	return sum
}

func (p Policy) rule(partial bool) origin.Rule {
	rule := origin.Rule{Policy: p.Name, TrustedRoot: p.TrustedRoot, Partial: partial || p.AllowPatterns}
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(p.TrustedRoot)) == nil {
		rule.TrustedRoot = compact.String()
	}
	for _, s := range p.Signers {
		signer := origin.Signer{Name: s.Name, Key: strings.TrimSpace(s.Key)}
		if c := s.Certificate; c != nil {
			signer.Roots, signer.Identity = strings.TrimSpace(c.Roots), c.Identity
		} else if k := s.Keyless; k != nil {
			signer.Issuer, signer.Identity, signer.IdentityPattern = k.Issuer, k.Identity, k.IdentityPattern
		}
		rule.Signers = append(rule.Signers, signer)
	}
	return rule
}

// RulesOf returns what Mark wrote, which is empty for a pod that no policy covers. No tenant can write it.
func RulesOf(pod *corev1.PodTemplateSpec) string { return pod.Annotations[Annotation] }

// Enforce has a container that runs the storage library check the pod's rules, if there are any.
// Call it last, so that nothing which was merged into the container takes their place.
func Enforce(pod *corev1.PodTemplateSpec, c *corev1.Container) {
	if rules := RulesOf(pod); rules != "" {
		podspec.ForceEnv(c, corev1.EnvVar{Name: origin.RulesVariable, Value: podspec.Literal(rules)})
		c.Args = append(c.Args, "--"+origin.RequireFlag)
	}
}

// Refuse returns the error for something that the policies cannot allow.
func (all Policies) Refuse(format string, args ...any) error {
	return failure.Stall(ReasonUnchecked, "%s requires a signed model, and %s", all[0].Name, fmt.Sprintf(format, args...))
}
