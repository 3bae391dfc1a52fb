// Package ledger keeps usage in UsageReports, so that budgets outlast the gateway's pods and tenants can read their own.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

// +kubebuilder:rbac:groups=berth.serving.kserve.io,resources=usagereports,verbs=get;list;watch;create;update;delete

// parallel is the number of reports that are written at once.
const parallel = 8

// A batch is usage on its way into one report. After a failure it is sent again under the same number.
type batch struct {
	number int64
	rows   *rows
}

// A Ledger is one replica's. It is safe for concurrent use.
type Ledger struct {
	// client must not read from a cache.
	client client.Client
	writer string

	mu      sync.Mutex
	pending map[client.ObjectKey]*rows

	// flushing guards the two fields after it.
	flushing sync.Mutex
	unsent   map[client.ObjectKey]batch
	batches  int64
}

// New returns a Ledger that writes with c, which must not read from a cache.
func New(c client.Client) *Ledger {
	return &Ledger{client: c, writer: rand.Text()[:12], pending: map[client.ObjectKey]*rows{}, unsent: map[client.ObjectKey]batch{}}
}

// Add notes the usage of a request that ends now.
func (l *Ledger) Add(namespace, key, model string, u berthv1alpha1.Usage, now time.Time) {
	report := client.ObjectKey{Namespace: namespace, Name: now.UTC().Format(time.DateOnly)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending[report] == nil {
		l.pending[report] = newRows()
	}
	l.pending[report].add(rowKey{key, model}, u)
}

// Flush writes what has been added. What it cannot write stays for the next call.
func (l *Ledger) Flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	_ = l.send(ctx) // This makes way for new batches. The second call tries again, and reports a failure.
	l.batches++
	l.mu.Lock()
	for report, added := range l.pending {
		if _, waits := l.unsent[report]; !waits {
			l.unsent[report] = batch{l.batches, added}
			delete(l.pending, report)
		}
	}
	complete := len(l.pending) == 0
	l.mu.Unlock()
	if err := l.send(ctx); err != nil || complete {
		return err
	}
	return errors.New("some usage waited behind an earlier write")
}

// send writes the unsent batches, and returns the first failure.
func (l *Ledger) send(ctx context.Context) error {
	var work errgroup.Group
	work.SetLimit(parallel)
	reports := slices.Collect(maps.Keys(l.unsent))
	failures := make([]error, len(reports))
	for i, report := range reports {
		work.Go(func() error {
			failures[i] = retry.OnError(retry.DefaultBackoff, isRace, func() error { return l.write(ctx, report, l.unsent[report]) })
			return nil
		})
	}
	_ = work.Wait() // Each has noted its own failure.
	var first error
	for i, err := range failures {
		if err == nil || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			delete(l.unsent, reports[i])
		} else if first == nil {
			first = fmt.Errorf("writing UsageReport %s: %w", reports[i], err)
		}
	}
	return first
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func (l *Ledger) write(ctx context.Context, key client.ObjectKey, b batch) error {
	report := &berthv1alpha1.UsageReport{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if err := l.client.Get(ctx, key, report); client.IgnoreNotFound(err) != nil || report.Writers[l.writer] >= b.number {
		return err
	}
	sum := newRows()
	for _, row := range report.Rows {
		sum.put(rowKey{row.Key, row.Model}, row.Usage)
	}
	for at, u := range b.rows.usage {
		sum.add(at, u)
	}
	report.Rows = nil
	for at, u := range sum.usage {
		report.Rows = append(report.Rows, berthv1alpha1.UsageRow{Key: at.key, Model: at.model, Usage: u})
	}
	slices.SortFunc(report.Rows, func(a, b berthv1alpha1.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Model, b.Model))
	})
	if report.Writers == nil {
		report.Writers = map[string]int64{}
	}
	if report.Writers[l.writer] = b.number; report.ResourceVersion == "" {
		return l.client.Create(ctx, report)
	}
	return l.client.Update(ctx, report)
}

// Expire deletes the reports of the days before the given one.
func (l *Ledger) Expire(ctx context.Context, cache client.Reader, before time.Time) error {
	var all berthv1alpha1.UsageReportList
	if err := cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range all.Items {
		if report := &all.Items[i]; report.Name < before.UTC().Format(time.DateOnly) {
			if err := l.client.Delete(ctx, report); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
