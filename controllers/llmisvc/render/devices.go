package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	deviceClaim = "managed-device"
	// devicesAnnotation makes other devices a change to the pod template, whose claim template keeps its name.
	devicesAnnotation = "berth.serving.kserve.io/devices"
)

// ClaimTemplate returns the template of the claim that each model pod gets. Devices must not be nil.
func (res *Resolved) ClaimTemplate() *resourcev1.ResourceClaimTemplate {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: res.Devices.Class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: res.Devices.Count}
	for _, expression := range res.Devices.Selectors {
		request.Selectors = append(request.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: res.meta(res.name("-managed-dra"), "workload")}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "device", Exactly: request}}
	return template
}

// claimDevices gives a model pod the service's devices, if it asks for any.
func (res *Resolved) claimDevices(pod *corev1.PodTemplateSpec) error {
	if res.Devices == nil || len(pod.Spec.Containers) == 0 {
		return nil
	}
	c := podspec.Container(pod.Spec.Containers, cmp.Or(res.Devices.Container, pod.Spec.Containers[0].Name))
	if c == nil {
		return failure.Stall(compose.ReasonInvalid, "a model pod has no container %q; correct the annotation %scontainer-name", res.Devices.Container, rules.DevicePrefix)
	}
	if !slices.ContainsFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == deviceClaim }) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: deviceClaim, ResourceClaimTemplateName: &res.ClaimTemplate().Name})
	}
	if !slices.ContainsFunc(c.Resources.Claims, func(claim corev1.ResourceClaim) bool { return claim.Name == deviceClaim }) {
		c.Resources.Claims = append(c.Resources.Claims, corev1.ResourceClaim{Name: deviceClaim})
	}
	sum, err := digest.JSON(res.Devices)
	pod.Annotations[devicesAnnotation] = sum
	return err
}
