package stack

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const (
	// NodeGroup has every worker, with its cache at CachePath.
	NodeGroup = "workers"
	// CachePath is a folder on each node.
	CachePath = "/var/lib/berth-dev-models"
	// JobNamespace is where cluster caches download. It has ModelAccount.
	JobNamespace = "kserve-localmodel-jobs"
)

//go:embed manifests/nodegroup.yaml
var nodeGroupManifest string

// AgentValues are Helm's flags for an agent on every worker. The prefix is for a chart within another.
func AgentValues(prefix string) []string {
	return []string{"--set", prefix + "hostPath=" + CachePath, "--set", prefix + "nodeSelector=null"}
}

// InstallModelCache installs the two charts of the local model cache, and lets services use it.
func (s *Stack) InstallModelCache(ctx context.Context) error {
	if err := s.PrepareNamespace(ctx, JobNamespace); err != nil {
		return err
	}
	charts, chartCtx := errgroup.WithContext(ctx)
	charts.Go(func() error { return s.InstallComponent(chartCtx, CacheRelease) })
	charts.Go(func() error { return s.InstallComponent(chartCtx, AgentRelease, AgentValues("")...) })
	if err := charts.Wait(); err != nil {
		return err
	}
	// Configure does not own this key, and so leaves it.
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: BerthNamespace, Name: "inferenceservice-config"}}
	if err := s.Patch(ctx, settings, client.RawPatch(types.MergePatchType, []byte(`{"data": {"localModel": "{\"enabled\": true}"}}`))); err != nil {
		return err
	}
	return poll.Until(ctx, time.Minute, "the cache's webhooks", func(ctx context.Context) error {
		return s.ApplyManifest(ctx, nodeGroupManifest, struct{ Name, Path string }{NodeGroup, CachePath})
	})
}

// CacheSpec caches a folder of Bucket on every worker.
func CacheSpec(key, size string) v1alpha1.LocalModelCacheSpec {
	return v1alpha1.LocalModelCacheSpec{
		SourceModelURI: S3URI(key), ModelSize: resource.MustParse(size), NodeGroups: []string{NodeGroup},
		LocalModelCredentials: v1alpha1.LocalModelCredentials{ServiceAccountName: ModelAccount},
	}
}

// WaitForCache refreshes a cache of either kind until its Ready condition has the given status and reason.
func (s *Stack) WaitForCache(ctx context.Context, cache client.Object, status *v1alpha1.LocalModelCacheStatus, ready metav1.ConditionStatus, reason string) error {
	return s.WaitFor(ctx, cache, fmt.Sprintf("to have Ready %s %s", ready, reason), func() error {
		if c := status.Condition(serving.Ready); c == nil || c.Status != ready || c.Reason != reason {
			return fmt.Errorf("its conditions are %+v", status.Conditions)
		}
		return nil
	})
}
