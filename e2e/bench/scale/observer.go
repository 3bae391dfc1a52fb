package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

// rolloutWorkers is how many Deployments of a namespace get their pod at once.
const rolloutWorkers = 4

// An observer notes when services become Ready. It also simulates the Deployment controller and the
// kubelet: each template gets one pod, which is ready at once.
type observer struct {
	client client.Client
	cache  cache.Cache

	mu      sync.Mutex
	readyAt map[client.ObjectKey]time.Time
	// pods has the name of each Deployment's pod.
	pods map[types.UID]string
}

func observe(ctx context.Context, c *controlPlane, kinds []*kind) (*observer, error) {
	config, err := clientcmd.BuildConfigFromFlags("", c.path("admin"))
	if err != nil {
		return nil, err
	}
	o := &observer{client: c.Client, readyAt: map[client.ObjectKey]time.Time{}, pods: map[types.UID]string{}}
	if o.cache, err = cache.New(config, cache.Options{Scheme: c.Scheme(), DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true)}); err != nil {
		return nil, err
	}
	// Each namespace has its own queue, so that a timed service's pod does not wait behind those of the load.
	// That wait would not be the manager's.
	queues := map[string]workqueue.TypedDelayingInterface[client.ObjectKey]{loadNamespace: o.simulate(ctx), probeNamespace: o.simulate(ctx)}
	err = o.follow(ctx, &appsv1.Deployment{}, func(d client.Object) { queues[d.GetNamespace()].Add(client.ObjectKeyFromObject(d)) })
	for _, k := range kinds {
		err = errors.Join(err, o.follow(ctx, k.service("", "", shape{}), o.noteService))
	}
	go o.cache.Start(ctx) //nolint:errcheck // It fails only if it is started twice.
	if err == nil && !o.cache.WaitForCacheSync(ctx) {
		err = ctx.Err()
	}
	return o, err
}

func (o *observer) follow(ctx context.Context, like client.Object, changed func(client.Object)) error {
	informer, err := o.cache.GetInformer(ctx, like)
	if err == nil {
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { changed(obj.(client.Object)) }, UpdateFunc: func(_, obj any) { changed(obj.(client.Object)) },
		})
	}
	return err
}

func (o *observer) noteService(service client.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if key := client.ObjectKeyFromObject(service); o.readyAt[key].IsZero() && statusOf(service).IsTrue(serving.Ready) {
		o.readyAt[key] = time.Now()
	}
}

// awaitReady returns when the last of some services first became Ready.
func (o *observer) awaitReady(ctx context.Context, services ...client.Object) (last time.Time, _ error) {
	err := poll.Until(ctx, waitTimeout, "the services to be Ready", func(context.Context) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		for ; len(services) > 0; services = services[1:] {
			if at := o.readyAt[client.ObjectKeyFromObject(services[0])]; at.IsZero() {
				return fmt.Errorf("%s is not", services[0].GetName())
			} else if at.After(last) {
				last = at
			}
		}
		return nil
	})
	return last, err
}

// simulate returns a queue, and rolls out each Deployment that is added to it.
func (o *observer) simulate(ctx context.Context) workqueue.TypedDelayingInterface[client.ObjectKey] {
	queue := workqueue.NewTypedDelayingQueue[client.ObjectKey]()
	context.AfterFunc(ctx, queue.ShutDown)
	for range rolloutWorkers {
		go func() {
			for key, done := queue.Get(); !done; key, done = queue.Get() {
				if err := o.rollOut(ctx, key); client.IgnoreNotFound(err) != nil {
					queue.AddAfter(key, 500*time.Millisecond)
				}
				queue.Done(key)
			}
		}()
	}
	return queue
}

func (o *observer) rollOut(ctx context.Context, key client.ObjectKey) error {
	var d appsv1.Deployment
	if err := o.cache.Get(ctx, key, &d); err != nil || d.Status.ObservedGeneration == d.Generation {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: *d.Spec.Template.ObjectMeta.DeepCopy(), Spec: *d.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name = d.Namespace, fmt.Sprintf("%s-%.8s-%d", d.Name, d.UID, d.Generation)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&d, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	o.mu.Lock()
	old := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: o.pods[d.UID]}}
	o.mu.Unlock()

	err := client.IgnoreAlreadyExists(o.client.Create(ctx, pod))
	if err == nil {
		err = o.report(ctx, pod, `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`)
	}
	if err == nil && old.Name != "" && old.Name != pod.Name {
		err = client.IgnoreNotFound(o.client.Delete(ctx, old))
	}
	if err != nil {
		return err
	}
	o.mu.Lock()
	o.pods[d.UID] = pod.Name
	o.mu.Unlock()
	return o.report(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name}},
		fmt.Sprintf(`{"observedGeneration": %d, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}`, d.Generation))
}

func (o *observer) report(ctx context.Context, obj client.Object, status string) error {
	return o.client.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"status": `+status+"}")))
}
