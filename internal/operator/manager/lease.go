package manager

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// holderPrefix tells Berth's hold on a lease from KServe's.
const holderPrefix = "berth"

// A lease is the leader's lock. It has the same name as KServe's, so the two managers exclude each other
// in one namespace. It is also not taken while KServe holds its own in a namespace that the administrator
// names. Leases in other namespaces are ignored, since a tenant may have written them.
type lease struct {
	*resourcelock.LeaseLock
	// elsewhere are the other namespaces in which KServe may run.
	elsewhere []string
	held      bool
	reported  sync.Once
}

func newLease(cfg *rest.Config, namespace, name string, elsewhere []string) (*lease, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.Timeout = 5 * time.Second // half the time for a renewal, so that one slow request does not cost the lead
	client, err := coordination.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	return &lease{elsewhere: elsewhere, LeaseLock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("%s-%s_%s", holderPrefix, strings.TrimPrefix(host, holderPrefix+"-"), uuid.NewUUID())},
	}}, err
}

// Get implements resourcelock.Interface.
func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	if err == nil && isKServe(record.HolderIdentity) {
		l.reported.Do(func() {
			log.FromContext(ctx).Info("KServe's manager has the lease; Berth reconciles once that has stopped", "holder", record.HolderIdentity)
		})
	}
	return record, raw, err
}

// Create implements resourcelock.Interface.
func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Create)
}

// Update implements resourcelock.Interface.
func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Update)
}

func (l *lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if !l.held {
		if err := l.checkOtherNamespaces(ctx); err != nil {
			return err
		}
	}
	err := send(ctx, record)
	l.held = l.held || err == nil
	return err
}

func (l *lease) checkOtherNamespaces(ctx context.Context) error {
	for _, namespace := range l.elsewhere {
		other, err := l.Client.Leases(strings.TrimSpace(namespace)).Get(ctx, l.LeaseMeta.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && other.Namespace != l.LeaseMeta.Namespace && HeldByKServe(other.Spec) {
			return fmt.Errorf("KServe's manager runs in the namespace %s; to take over from it, install Berth there, where its settings are", other.Namespace)
		}
	}
	return nil
}

func isKServe(holder string) bool { return holder != "" && !strings.HasPrefix(holder, holderPrefix) }

func isCurrent(lease coordinationv1.LeaseSpec) bool {
	return lease.RenewTime != nil && time.Since(lease.RenewTime.Time) < time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0))*time.Second
}
