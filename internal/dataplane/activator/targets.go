package activator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
)

const (
	// callTimeout bounds one exchange with the API server or another replica.
	callTimeout = 3 * time.Second
	// forceAnnotation has KEDA, from 2.18 on, keep a pod whatever its triggers say.
	forceAnnotation = "autoscaling.keda.sh/force-activation"
)

var resources = map[string]schema.GroupVersionResource{
	"Deployment":            {Group: "apps", Version: "v1", Resource: "deployments"},
	"Rollout":               {Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"},
	activation.ScaledObject: {Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
}

// A tenant can forge a config that names any number of workloads. These limit one namespace's calls to the
// API server, which would otherwise delay the wake-ups of others.
const (
	scalesPerSecond = 100
	scalesAtOnce    = 1000
)

var errTooManyScales = errors.New("the namespace's workloads are being scaled too often")

// targets changes replica counts. It keeps no cache, so it needs no right to read a workload.
type targets struct {
	api dynamic.Interface
	// rates has a limiter for each namespace that was active lately. If it is nil there is no limit.
	rates *lru.Cache
}

func newTargets(cfg *rest.Config) (targets, error) {
	api, err := dynamic.NewForConfig(cfg)
	return targets{api: api}, err
}

func (t targets) checkRate(namespace string) error {
	if t.rates == nil {
		return nil
	}
	limiter, known := t.rates.Get(namespace)
	if !known {
		limiter = flowcontrol.NewTokenBucketPassiveRateLimiter(scalesPerSecond, scalesAtOnce)
		t.rates.Add(namespace, limiter)
	}
	if !limiter.(flowcontrol.PassiveRateLimiter).TryAccept() {
		return errTooManyScales
	}
	return nil
}

// A replicaRange is a range of replica counts.
type replicaRange struct{ least, most int32 }

var awake = replicaRange{1, math.MaxInt32}

// clamp returns the count within the range that is nearest to n.
func (s replicaRange) clamp(n int32) int32 { return min(max(n, s.least), s.most) }

// resize sets the count to what decide makes of the present one, and returns both. The write is
// conditional, so of several replicas that wake a workload at once, one does.
func (t targets) resize(ctx context.Context, namespace string, scale activation.Scale, decide func(int32) int32) (from, to int32, _ error) {
	resource, known := resources[scale.Target.Kind]
	if !known {
		return 0, 0, fmt.Errorf("this version of the activator cannot scale a %s", scale.Target.Kind)
	}
	if err := t.checkRate(namespace); err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api := t.api.Resource(resource).Namespace(namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := api.Get(ctx, scale.Target.Name, metav1.GetOptions{}, "scale")
		if err != nil {
			return err
		}
		count, _, _ := unstructured.NestedInt64(stored.Object, "spec", "replicas") // zero is left out
		if from, to = int32(count), decide(int32(count)); from == to {
			return nil
		}
		stored.Object["spec"] = map[string]any{"replicas": int64(to)}
		_, err = api.Update(ctx, stored, metav1.UpdateOptions{FieldManager: Name}, "scale")
		return err
	})
	return from, to, err
}

// force asks KEDA for a pod, or withdraws that request. KEDA alone then sets the count.
func (t targets) force(ctx context.Context, namespace string, scale activation.Scale, forced bool) error {
	if err := t.checkRate(namespace); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value := "null"
	if forced {
		value = `"true"`
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, forceAnnotation, value)
	_, err := t.api.Resource(resources[activation.ScaledObject]).Namespace(namespace).
		Patch(ctx, scale.Target.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Name})
	return err
}

// wake is called by any replica that holds a request, so a wake-up waits for no leader.
func (a *activator) wake(key client.ObjectKey, scale activation.Scale) (err error) {
	if scale.Target.Kind == activation.ScaledObject {
		err = a.targets.force(context.Background(), key.Namespace, scale, true)
	} else {
		err = a.resize(context.Background(), key, scale, awake.clamp)
	}
	if err != nil && !errors.Is(err, errTooManyScales) {
		a.log.Error(err, "Could not wake a workload", "service", key)
	}
	return err
}

func (a *activator) resize(ctx context.Context, key client.ObjectKey, scale activation.Scale, decide func(int32) int32) error {
	from, to, err := a.targets.resize(ctx, key.Namespace, scale, decide)
	if err != nil || from == to {
		return err
	}
	a.log.Info("Scaled", "service", key, "from", from, "to", to)
	if from == 0 {
		wakeUps.WithLabelValues(key.Namespace, key.Name).Inc()
	}
	return nil
}
