package manager

import (
	"context"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/berth-serving/berth/apis/serving"
)

// sharedLists is how many different lists of resources are remembered.
const sharedLists = 32

// shrink returns a cache's transform. It drops managed fields, and has Deployments share equal
// requests and limits, which would otherwise be a tenth of the heap. Readers get copies.
func shrink() toolscache.TransformFunc {
	strip, pool := cache.TransformStripManagedFields(), &listPool{}
	return func(obj any) (any, error) {
		if d, is := obj.(*appsv1.Deployment); is {
			for _, containers := range [][]corev1.Container{d.Spec.Template.Spec.InitContainers, d.Spec.Template.Spec.Containers} {
				for i := range containers {
					pool.share(&containers[i].Resources.Requests)
					pool.share(&containers[i].Resources.Limits)
				}
			}
		}
		return strip(obj)
	}
}

type listPool struct {
	mu     sync.Mutex
	recent []corev1.ResourceList
}

func (p *listPool) share(list *corev1.ResourceList) {
	if len(*list) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	same := func(a, b resource.Quantity) bool { return a.Format == b.Format && a.Equal(b) }
	if i := slices.IndexFunc(p.recent, func(known corev1.ResourceList) bool { return maps.EqualFunc(known, *list, same) }); i >= 0 {
		*list = p.recent[i]
		return
	}
	p.recent = append(p.recent[max(len(p.recent)+1-sharedLists, 0):], *list)
}

// isBulky picks the kinds that are listed in pages. Pods and Secrets are not: an older API server
// would read all of the cluster's from etcd, to find the few that have the label.
func isBulky(obj runtime.Object, scheme *runtime.Scheme) bool {
	kinds, _, err := scheme.ObjectKinds(obj)
	return err == nil && (kinds[0].Group == serving.GroupName || kinds[0].Group == appsv1.GroupName)
}

// inPages shrinks a list page by page. It matters where the API server cannot stream a list, since
// a whole one with its managed fields would set the process's peak.
func inPages(lw toolscache.ListerWatcher, transform toolscache.TransformFunc) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(lw)
	return &toolscache.ListWatch{
		WatchFuncWithContext: inner.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion == "0" {
				options.ResourceVersion = "" // With "0" the server ignores the limit.
			}
			page, err := inner.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(item runtime.Object) error {
				_, err := transform(item)
				return err
			})
		},
	}
}
