package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// An Identity is the ServiceAccount of a workload's pods.
type Identity struct {
	// Name is empty for the namespace's default account.
	Name string
	// Source is the account whose Secrets open the model's store, again empty for the default one.
	// If it is not Name, then Name is a copy of it that Berth makes.
	Source string

	component string
}

// IsMade reports whether the account is a child of the service.
func (i Identity) IsMade() bool { return i.Name != i.Source }

func namedAccount(pod *corev1.PodSpec) string {
	if pod == nil {
		return ""
	}
	return strings.TrimSpace(cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount))
}

func (w *Workload) identify(identity Identity) {
	w.Identity = identity
	for _, pod := range w.Pods {
		pod.Template.Spec.ServiceAccountName, pod.Template.Spec.DeprecatedServiceAccount = identity.Source, ""
	}
}

func (w *Workload) identifyEngine() {
	switch named := cmp.Or(namedAccount(w.Spec.Template), namedAccount(w.Spec.Worker)); {
	case named != "":
		w.identify(Identity{Name: named, Source: named})
	case w.IsGroup():
		w.identify(Identity{Name: w.Resolved.name("-kserve-mn" + w.suffix())})
	case w.Spec.Template != nil && podspec.Container(w.Spec.Template.InitContainers, sidecarContainer) != nil:
		w.identify(Identity{Name: w.Name, component: "workload"})
	}
}

// ServiceAccount returns the account that Berth makes, as a copy of source. Live is the stored
// one. Either may be empty.
func (w *Workload) ServiceAccount(source, live *corev1.ServiceAccount) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{
		ObjectMeta: w.Resolved.meta(w.Identity.Name, w.Identity.component),
		Secrets:    source.Secrets, ImagePullSecrets: slices.Clone(source.ImagePullSecrets),
	}
	account.Annotations = withoutOurs(source.Annotations) // they may name a cloud identity
	delete(account.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(account.Annotations, "openshift.io/internal-registry-pull-secret-ref")
	// OpenShift adds a pull secret of its own, and would add it again for ever.
	for _, ref := range live.ImagePullSecrets {
		if strings.HasPrefix(ref.Name, account.Name+"-dockercfg-") {
			account.ImagePullSecrets = append(account.ImagePullSecrets, ref)
		}
	}
	return account
}

func reading(groups []string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: groups, Resources: resources, Verbs: []string{"get", "list", "watch"}}
}

// Grants returns the Roles that the given template of the workload needs and their bindings, or nothing.
func (w *Workload) Grants(template *corev1.PodTemplateSpec) (grants []client.Object) {
	pods := reading([]string{""}, "pods")
	if w.role == scheduler {
		return w.grant(template, "-epp", schedulerComponent, append([]rbacv1.PolicyRule{pods,
			reading([]string{inferencev1.GroupName, thirdparty.AlphaPoolGroup}, "inferencepools", "inferenceobjectives", "inferencemodels"),
			reading([]string{thirdparty.AlphaPoolGroup}, "inferencemodelrewrites", "inferencepoolimports"),
			reading([]string{"llm-d.ai"}, "inferenceobjectives", "inferencemodelrewrites"),
			reading([]string{"discovery.k8s.io"}, "endpointslices"),
		}, w.electionRules(template)...)...)
	}
	if !w.IsEngine() || podspec.Container(template.Spec.InitContainers, sidecarContainer) == nil {
		return nil
	}
	pools := reading([]string{thirdparty.AlphaPoolGroup, inferencev1.GroupName}, "inferencepools")
	if w.IsGroup() {
		grants = w.grant(template, "-kserve-mn"+w.suffix(), "", pods, pools)
	}
	if w.Spec.Template != nil { // KServe has this pair for a group's leader too
		grants = append(grants, w.grant(template, "-kserve"+w.suffix(), "workload", pods, pools)...)
	}
	return grants
}

// electionRules let pickers that hold an election use their own Lease, and no other.
func (w *Workload) electionRules(template *corev1.PodTemplateSpec) []rbacv1.PolicyRule {
	if c := podspec.Container(template.Spec.Containers, mainContainer); c == nil || !picker.HasFlag(c, electionFlag) {
		return nil
	}
	// The Lease is named after the pool. Its suffix changed when the picker moved to llm-d.
	stem := fmt.Sprintf("epp-%s-%s", w.Resolved.Service.Namespace, w.Resolved.PoolName())
	own := []string{stem + ".gateway-api-inference-extension.sigs.k8s.io", stem + ".llm-d.ai"}
	groups, leases := []string{"coordination.k8s.io"}, []string{"leases"}
	return []rbacv1.PolicyRule{
		{APIGroups: groups, Resources: leases, Verbs: []string{"create"}}, // RBAC cannot limit this to a name.
		{APIGroups: groups, Resources: leases, ResourceNames: own, Verbs: []string{"get", "update"}},
	}
}

func (w *Workload) grant(template *corev1.PodTemplateSpec, stem, component string, rules ...rbacv1.PolicyRule) []client.Object {
	p := w.Resolved
	stem = p.inSlot(stem)
	role := &rbacv1.Role{ObjectMeta: p.meta(p.name(stem+"-role"), component), Rules: rules}
	return []client.Object{role, &rbacv1.RoleBinding{
		ObjectMeta: p.meta(p.name(stem+"-rb"), component),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   p.subjects(cmp.Or(template.Spec.ServiceAccountName, w.Identity.Name, "default")),
	}}
}

func (res *Resolved) subjects(account string) []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: res.Service.Namespace, Name: account}}
}

const authBinding, metricsBinding = "-epp-auth-rb", "-epp-metrics-rb"

func bindingName(service client.ObjectKey, suffix string) string {
	return names.Child(service.Namespace, "-"+service.Name+suffix)
}

// BindingNames returns those of the ClusterRoleBindings that a service may have.
func BindingNames(service client.ObjectKey) []string {
	return []string{bindingName(service, authBinding), bindingName(service, metricsBinding)}
}

func (res *Resolved) clusterBinding(suffix, role, account string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: bindingName(client.ObjectKeyFromObject(res.Service), suffix), Labels: res.labels(schedulerComponent)},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   res.subjects(account),
	}
}

// AuthBinding lets the picker check who asks for its metrics, or is nil. An account that the owner
// has named gets no right beyond its namespace from Berth.
func (res *Resolved) AuthBinding() *rbacv1.ClusterRoleBinding {
	if res.Scheduler == nil || !res.Scheduler.Identity.IsMade() || bool(res.Settings.LLM.Service.DisableAuthDelegation) {
		return nil
	}
	return res.clusterBinding(authBinding, "system:auth-delegator", res.Scheduler.Identity.Name)
}
