package llmconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
)

// IsSharedPreset reports whether a config is a preset for the whole cluster. System is the manager's namespace.
func IsSharedPreset(config client.ObjectKey, system string) bool {
	return config.Namespace == system && compose.IsPreset(config.Name)
}

// Users returns the services that inherit a config, sorted by namespace and name.
func Users(ctx context.Context, cache client.Reader, config client.ObjectKey, system string) (users []client.ObjectKey, _ error) {
	opts := []client.ListOption{client.UnsafeDisableDeepCopy}
	if config.Namespace != system {
		opts = append(opts, client.InNamespace(config.Namespace))
	}
	var services v1alpha2.LLMInferenceServiceList
	if err := cache.List(ctx, &services, opts...); err != nil {
		return nil, fmt.Errorf("listing services: %w", err)
	}
	for i := range services.Items {
		if used, err := uses(ctx, cache, &services.Items[i], config); err != nil {
			return nil, err
		} else if used {
			users = append(users, client.ObjectKeyFromObject(&services.Items[i]))
		}
	}
	slices.SortFunc(users, func(a, b client.ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return users, nil
}

// uses also counts baseRefs, since a service that cannot be merged for another reason has no applied configs.
func uses(ctx context.Context, cache client.Reader, svc *v1alpha2.LLMInferenceService, config client.ObjectKey) (bool, error) {
	if slices.ContainsFunc(svc.Status.AppliedConfigs, func(c v1alpha2.AppliedConfig) bool { return c.Name == config.Name && c.Namespace == config.Namespace }) {
		return true, nil
	}
	named := slices.ContainsFunc(svc.Spec.BaseRefs, func(ref corev1.LocalObjectReference) bool { return strings.TrimSpace(ref.Name) == config.Name })
	if !named || svc.Namespace == config.Namespace {
		return named, nil
	}
	// A config of the same name in the service's own namespace hides this one.
	err := cache.Get(ctx, client.ObjectKey{Namespace: svc.Namespace, Name: config.Name}, &v1alpha2.LLMInferenceServiceConfig{}, client.UnsafeDisableDeepCopy)
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

// DescribeUsers completes the sentence "it is a config that", for at least one user.
func DescribeUsers(users []client.ObjectKey) string {
	if len(users) == 1 {
		return fmt.Sprintf("the service %s uses", users[0])
	}
	return fmt.Sprintf("%s and %d more services use", users[0], len(users)-1)
}

// namedBy returns every config that a service may use.
func namedBy(svc *v1alpha2.LLMInferenceService, system string) sets.Set[client.ObjectKey] {
	configs := sets.New[client.ObjectKey]()
	for _, c := range svc.Status.AppliedConfigs {
		configs.Insert(client.ObjectKey{Namespace: c.Namespace, Name: c.Name})
	}
	for _, ref := range svc.Spec.BaseRefs {
		name := strings.TrimSpace(ref.Name)
		configs.Insert(client.ObjectKey{Namespace: svc.Namespace, Name: name}, client.ObjectKey{Namespace: system, Name: name})
	}
	return configs
}
