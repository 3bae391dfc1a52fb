package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
)

// interval is the time between two reports. Polling is needed because a download's progress appears only in a log.
const interval = time.Second

// Watch shows each report that differs from the last, until the resource has settled or ctx ends. It keeps
// going while the resource is failing, since someone may be fixing it, and while the API server is
// unreachable.
func (in *Inspector) Watch(ctx context.Context, obj cluster.Object, show func(*Report), warn func(error)) (last *Report, _ error) {
	var shown, warned string
	for {
		now, err := in.cluster.One(ctx, obj.GroupVersionKind(), client.ObjectKeyFromObject(obj))
		if now == nil && err == nil {
			return nil, fmt.Errorf("%s %s was deleted", obj.GetKind(), obj.GetName())
		}
		var report *Report
		if err == nil {
			report, err = in.Inspect(ctx, now)
		}
		switch text, _ := json.Marshal(report); {
		case ctx.Err() != nil:
		case err != nil && last == nil:
			return nil, err
		case err != nil && err.Error() != warned:
			warned = err.Error()
			warn(err)
		case err == nil && string(text) != shown:
			last, shown, warned = report, string(text), ""
			if show(report); report.Cause == nil || report.Resource.Health == Stopped {
				return report, nil
			}
		}
		select {
		case <-ctx.Done():
			return last, context.Cause(ctx)
		case <-time.After(interval):
		}
	}
}
