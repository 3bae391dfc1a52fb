package manifest

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func (c *checker) checkWorker() {
	p := Parts(c.svc)[0]
	w, at := c.svc.Spec.Predictor.WorkerSpec, p.Path().Child("workerSpec")
	if w == nil {
		return
	}
	gpus, errs := servingruntime.GPUTypes(c.settings, c.svc.Annotations, annotationsPath)
	c.refuse(errs...)
	c.refuse(servingruntime.ValidateWorker(w.Containers, w.PipelineParallelSize, w.TensorParallelSize, gpus, at)...)
	c.refuse(podspec.ValidateContainers(w.InitContainers, at.Child("initContainers"))...)
	switch {
	case c.mode != v1beta1.Standard || p.UsesRollout():
		c.refuse(field.Forbidden(at, "needs Standard mode, with Deployments"))
	case p.Inline == nil:
		c.refuse(field.Forbidden(at, "needs a model, whose runtime describes the workers"))
	default:
		c.refuse(servingruntime.ValidateNode(p.Inline.Container, gpus, p.Path().Child("model"))...)
		if !modelmount.IsClaim(p.Inline.URI) && !modelmount.IsImage(p.Inline.URI) {
			c.refuse(field.Invalid(p.Path().Child("model", "storageUri"), field.OmitValueType{}, "must be pvc:// or oci:// for a multi-node model"))
		}
		if p.Class() != v1beta1.AutoscalerNone {
			c.refuse(field.Invalid(annotationsPath.Key(serving.AutoscalerClassAnnotation), p.Class(), "must be none for a multi-node model"))
		}
	}
}
