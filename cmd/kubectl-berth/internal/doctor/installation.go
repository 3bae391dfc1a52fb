package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/crds"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// maxSkew is how many minor versions two components may be apart.
const maxSkew = 2

func (e *checker) checkComponents() {
	all := e.snapshot.Components()
	if len(all) == 0 && len(e.kserve) == 0 && len(e.snapshot.Unseen()) == 0 {
		e.add(installation, Problem, "Berth is not installed", "Install the chart berth, or one for each manager that you need.")
	}
	for _, c := range all {
		state := fmt.Sprintf("%s %s in namespace %s has %d of %d pods ready", c.Name, c.Version, c.Namespace, c.Ready, c.Wanted)
		switch look := "kubectl describe " + c.Ref + " -n " + c.Namespace; {
		case c.Ready == 0 && (c.Wanted > 0 || strings.HasPrefix(c.Ref, "deployment/")):
			e.add(installation, Problem, state, look)
		case c.Ready < c.Wanted:
			e.add(installation, Warning, state, look)
		default:
			e.add(installation, OK, state, "")
		}
		if i := slices.IndexFunc(all, func(other cluster.Component) bool { return tooOld(c.Version, other.Version) }); i >= 0 {
			e.add(installation, Problem, fmt.Sprintf("%s %s is more than %d minor versions behind %s %s", c.Name, c.Version, maxSkew, all[i].Name, all[i].Version),
				"Upgrade "+c.Name+".")
		}
	}
}

// tooOld is false for a build that has no version.
func tooOld(own, other string) bool {
	a, errA := version.ParseGeneric(own)
	b, errB := version.ParseGeneric(other)
	return errA == nil && errB == nil && (a.Major() < b.Major() || (a.Major() == b.Major() && a.Minor()+maxSkew < b.Minor()))
}

func (e *checker) checkCRDs(ctx context.Context) error {
	for _, kind := range kinds.All {
		crd := &metav1.PartialObjectMetadata{}
		crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		err := e.cluster.Get(ctx, client.ObjectKey{Name: kind.CRD()}, crd)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		installed := cluster.Responsible(e.snapshot.Components(), kind.Manager, "") != nil
		switch revision, shipped, _ := crds.Revisions(crd); { // Every kind has one.
		case err != nil && installed:
			e.add(installation, Problem, kind.Manager+" lacks CRDs", "Upgrade its chart with manageCRDs=true, or apply the chart's crds folder.", kind.Name)
		case err != nil:
		case revision == 0:
			e.add(takeover, Note, "These CRDs are KServe's until "+kind.Manager+" is installed. It replaces them in place, and keeps every stored object", "", kind.Name)
		case revision < shipped:
			e.add(installation, Note, "Some CRDs are older than this plugin's, so render may accept fields that the cluster lacks", "", kind.Name)
		case revision > shipped:
			e.add(installation, Note, "Some CRDs are newer than this plugin's, so render and diff may refuse fields that the cluster has", "Upgrade the plugin.", kind.Name)
		default:
			e.add(installation, OK, "These CRDs are this version's", "", kind.Name)
		}
	}
	return nil
}

// checkWebhooks finds those that would refuse every request, as KServe's do once its manager has gone.
func (e *checker) checkWebhooks(ctx context.Context) error {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		all, err := e.cluster.All(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			return err
		}
		for _, config := range all {
			for _, hook := range cluster.As[admissionv1.ValidatingWebhookConfiguration](config).Webhooks { // Both kinds have these fields.
				service := hook.ClientConfig.Service
				if service == nil || !concernsBerth(hook) || ptr.Deref(hook.FailurePolicy, admissionv1.Fail) != admissionv1.Fail {
					continue
				}
				if answers, err := e.answers(ctx, service); err != nil {
					return err
				} else if !answers {
					e.add(installation, Problem, fmt.Sprintf("Service %s/%s has no ready pod, so its webhooks refuse every request", service.Namespace, service.Name),
						"Start its manager. If that has been removed, delete these too.", kind+" "+config.GetName())
				}
			}
		}
	}
	return nil
}

func concernsBerth(hook admissionv1.ValidatingWebhook) bool {
	return strings.Contains(hook.Name, "kserve") ||
		slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool { return slices.Contains(r.APIGroups, serving.GroupName) })
}

func (e *checker) answers(ctx context.Context, service *admissionv1.ServiceReference) (bool, error) {
	var all discoveryv1.EndpointSliceList
	err := e.cluster.List(ctx, &all, client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	return slices.ContainsFunc(all.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}), err
}

func (e *checker) checkSettings(ctx context.Context) error {
	key := client.ObjectKey{Namespace: e.snapshot.Home(kinds.ISVCManager, e.namespace), Name: settings.ConfigMapName}
	var stored corev1.ConfigMap
	if err := e.cluster.Get(ctx, key, &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	cfg, faults := settings.Parse(settings.Installation{}, stored.Data)
	edit := "kubectl edit configmap " + key.Name + " -n " + key.Namespace
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		e.add(installation, Problem, "A setting is broken: "+faults[name].Error(), edit)
	}
	if len(faults) > 0 {
		return nil
	}
	e.add(installation, OK, "The settings in "+key.String()+" are valid", "")
	for _, setting := range [][2]string{{"storageInitializer", cfg.StorageInitializer.Image}, {"agent", cfg.Agent.Image}, {"router", cfg.Router.Image}} {
		if isKServeImage(setting[1]) {
			e.add(takeover, Warning, "The settings name KServe's images, which keep working", "To use Berth's, remove these fields: "+edit, setting[0]+".image")
		}
	}
	return nil
}
