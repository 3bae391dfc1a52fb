package activator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/scheme"
)

// A HandBack takes the activator out of every Service's path. The managers do the same once it has
// gone, but they may be down, or be removed with it.
type HandBack struct {
	// Namespace and Service are those of the activator's replicas.
	Namespace, Service string
	// WatchNamespaces are where to look. Empty means everywhere.
	WatchNamespaces []string
	// WakeTimeout is how long to wait for sleeping workloads to get a pod, while the activator keeps serving them.
	WakeTimeout time.Duration

	client  client.Client
	targets targets
}

// Run needs the rights that the chart gives its uninstall hook.
func (h HandBack) Run(ctx context.Context, cfg *rest.Config) error {
	if h.Namespace == "" {
		return errors.New("set POD_NAMESPACE to the activator's namespace")
	}
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1
	var err error
	if h.client, err = client.New(cfg, client.Options{Scheme: scheme.New()}); err != nil {
		return err
	}
	if h.targets, err = newTargets(cfg); err != nil {
		return err
	}
	services, err := h.services(ctx)
	if err == nil {
		err = h.withdraw(ctx)
	}
	if err != nil {
		return err
	}
	var errs []error
	for _, svc := range services {
		errs = append(errs, h.restore(ctx, &svc))
	}
	waiting, cancel := context.WithTimeout(ctx, h.WakeTimeout)
	defer cancel()
	for _, svc := range services {
		errs = append(errs, h.deleteActivatorSlices(ctx, waiting, &svc))
	}
	return errors.Join(append(errs, h.deleteExtensions(ctx))...)
}

func (h HandBack) namespaces() []string {
	if len(h.WatchNamespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return h.WatchNamespaces
}

func (h HandBack) deleteExtensions(ctx context.Context) (err error) {
	for _, namespace := range h.namespaces() {
		var list networkingv1.NetworkPolicyList
		err = errors.Join(err, h.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{extensionLabel: h.Namespace}))
		for _, extension := range list.Items {
			err = errors.Join(err, client.IgnoreNotFound(h.client.Delete(ctx, &extension)))
		}
	}
	return err
}

func (h HandBack) services(ctx context.Context) (all []corev1.Service, _ error) {
	for _, namespace := range h.namespaces() {
		var list corev1.ServiceList
		if err := h.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{activation.Label: activation.RoleFront}); err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(list.Items, func(s corev1.Service) bool {
			_, offered := activation.ConfigOf(&s, h.Namespace)
			return !offered
		})...)
	}
	return all, nil
}

// withdraw deletes the replicas' own Service. After that no replica leads or publishes an EndpointSlice,
// and no manager sends callers to the activator.
func (h HandBack) withdraw(ctx context.Context) error {
	key := client.ObjectKey{Namespace: h.Namespace, Name: h.Service}
	if err := h.client.Delete(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}); client.IgnoreNotFound(err) != nil {
		return err
	}
	return h.deleteSlices(ctx, key, activation.RoleReplicas)
}

// restore makes a Service select its pods again, and scales its workload to at least one.
func (h HandBack) restore(ctx context.Context, svc *corev1.Service) (err error) {
	switch config, _ := activation.ConfigOf(svc, h.Namespace); {
	case config.Scale.Target.Kind == activation.ScaledObject:
		err = h.targets.force(ctx, svc.Namespace, config.Scale, false)
	case config.Scale.IsSet():
		_, _, err = h.targets.resize(ctx, svc.Namespace, config.Scale, awake.clamp)
	}
	ports, _ := json.Marshal(activation.PodPorts(svc)) // they always marshal
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"selector": {%q: null}, "ports": %s}}`, activation.Label, ports))
	return errors.Join(client.IgnoreNotFound(err), client.IgnoreNotFound(h.client.Patch(ctx, svc.DeepCopy(), patch, client.FieldOwner(Name))))
}

// deleteActivatorSlices deletes the EndpointSlices that lead to the activator. It first waits until the
// Service leads to a pod, or until waiting ends.
func (h HandBack) deleteActivatorSlices(ctx, waiting context.Context, svc *corev1.Service) error {
	key := client.ObjectKeyFromObject(svc)
	config, _ := activation.ConfigOf(svc, h.Namespace)
	late := wait.PollUntilContextCancel(waiting, 250*time.Millisecond, true, func(context.Context) (bool, error) {
		direct, err := h.slices(ctx, key, activation.RoleFront)
		// No slice has the role once a manager has finished the job. KEDA may not want a pod at all.
		return err == nil && (len(direct) == 0 || len(activation.AddressesOf(direct...).Ready()) > 0 || config.Scale.Target.Kind == activation.ScaledObject), nil
	})
	log.FromContext(ctx).Info("Handing back", "service", key, "waitedInVain", late != nil)
	return h.deleteSlices(ctx, key, activation.RoleEntry)
}

func (h HandBack) slices(ctx context.Context, service client.ObjectKey, role string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := h.client.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingLabels{activation.Label: role, discoveryv1.LabelServiceName: service.Name})
	return list.Items, err
}

func (h HandBack) deleteSlices(ctx context.Context, service client.ObjectKey, role string) error {
	all, err := h.slices(ctx, service, role)
	for _, slice := range all {
		err = errors.Join(err, client.IgnoreNotFound(h.client.Delete(ctx, &slice)))
	}
	return err
}
