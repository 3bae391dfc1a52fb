package compose

import "github.com/berth-serving/berth/apis/serving/v1alpha2"

// dropAlternatives removes from base what excludes a choice that over makes, so that the later choice wins.
func dropAlternatives(base, over *Spec) {
	dropWorkloadAlternatives(&base.WorkloadSpec, &over.WorkloadSpec)
	if base.Prefill != nil && over.Prefill != nil {
		dropWorkloadAlternatives(base.Prefill, over.Prefill)
	}
	if b, o := Scheduler(base), Scheduler(over); b != nil && o != nil && b.Config != nil && o.Config != nil {
		drop(&b.Config.Ref, o.Config.Inline != nil)
		drop(&b.Config.Inline, o.Config.Ref != nil)
	}
}

func dropWorkloadAlternatives(base, over *v1alpha2.WorkloadSpec) {
	drop(&base.Replicas, over.Scaling != nil)
	drop(&base.Scaling, over.Replicas != nil)
	if b, o := base.Parallelism, over.Parallelism; b != nil && o != nil {
		drop(&b.Pipeline, o.Data != nil)
		drop(&b.Data, o.Pipeline != nil)
		drop(&b.DataLocal, o.Pipeline != nil)
	}
	b, o := base.Scaling, over.Scaling
	if b == nil || o == nil {
		return
	}
	drop(&b.WVA, o.KEDA != nil || o.ScaleMetric != nil)
	drop(&b.KEDA, o.WVA != nil || o.ScaleMetric != nil)
	drop(&b.ScaleMetric, o.WVA != nil || o.KEDA != nil)
	if b.WVA != nil && o.WVA != nil {
		drop(&b.WVA.HPA, o.WVA.KEDA != nil)
		drop(&b.WVA.KEDA, o.WVA.HPA != nil)
	}
}

func drop[T any](field **T, when bool) {
	if when {
		*field = nil
	}
}
