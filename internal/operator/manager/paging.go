package manager

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/berth-serving/berth/apis/serving"
)

// isListedInPages is true for Berth's own kinds and for workloads. Pods and Secrets are left out,
// because an older API server would read every one of them from etcd to find the few with our label.
func isListedInPages(obj runtime.Object, scheme *runtime.Scheme) bool {
	kinds, _, err := scheme.ObjectKinds(obj)
	return err == nil && (kinds[0].Group == serving.GroupName || kinds[0].Group == appsv1.GroupName)
}

// inPages lists in pages, and applies transform to each page as it arrives. Where the API server
// cannot stream a list, the whole of it would otherwise be in memory with its managed fields.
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
