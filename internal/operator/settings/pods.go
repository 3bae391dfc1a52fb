package settings

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// Deploy is the key deploy. It says how an InferenceService is run and updated if it does not say so itself.
type Deploy struct {
	// DefaultMode is the mode of a new service: Standard, Knative or ModelMesh.
	DefaultMode v1beta1.DeploymentMode `json:"defaultDeploymentMode"`
	Strategy    struct {
		Default struct {
			// MaxSurge is how many extra pods a rolling update may start, as a count or a percentage. If empty, it is 25%.
			MaxSurge Text `json:"maxSurge"`
			// MaxUnavailable is how many pods may be missing during a rolling update. If empty, it is 25%.
			MaxUnavailable Text `json:"maxUnavailable"`
		} `json:"defaultRollout"`
	} `json:"deploymentRolloutStrategy"`
}

// RollingUpdate returns the default limits of a rolling update. A count is a number even if it was quoted.
func (d Deploy) RollingUpdate() (maxSurge, maxUnavailable intstr.IntOrString) {
	limits := d.Strategy.Default
	return intstr.Parse(limits.MaxSurge.Or("25%")), intstr.Parse(limits.MaxUnavailable.Or("25%"))
}

// InferenceService is the key inferenceService. It applies to each InferenceService. Its `resource` is for servers that have
// no runtime. An empty field there sets no request or limit.
type InferenceService struct {
	Resources Resources `json:"resource"`
	// WithheldAnnotations lists the annotations of the runtime, the service and its components that are kept off all
	// children but the Ingress.
	WithheldAnnotations []string `json:"serviceAnnotationDisallowedList"`
	// WithheldLabels lists the labels that are kept off routes and Knative revisions.
	WithheldLabels []string `json:"serviceLabelDisallowedList"`
}

// Explainers is the key explainers. It describes the built-in explainer.
type Explainers struct {
	ART struct {
		// Image is the explainer's image, without a tag.
		Image string `json:"image"`
		// DefaultVersion is the tag for an explainer that has no `runtimeVersion`.
		DefaultVersion Text `json:"defaultImageVersion"`
	} `json:"art"`
}

// Security is the key security. It decides whether a model's pod can call the API server.
type Security struct {
	// MountServiceAccountToken gives the pods of a new component their account's token. It is false if this key is there
	// without the field.
	MountServiceAccountToken Switch `json:"autoMountServiceAccountToken"`
}

// MultiNode is the key multiNode. It applies to InferenceServices that span several nodes.
type MultiNode struct {
	// CustomGPUs lists further names of resources that count as GPUs.
	CustomGPUs []string `json:"customGPUResourceTypeList"`
}

// Rollout is the key rollout. It is Berth's own, and says how new pod templates go into service. See docs/rollouts.md.
type Rollout struct {
	// Automatic restarts models when a default changes, without waiting for their owners.
	Automatic  Switch `json:"automatic"`
	Prometheus struct {
		// URL is the server that answers the queries which judge canaries.
		URL string `json:"url"`
		// NamespaceLabel is the label that has a series' namespace. If empty, it is `namespace`.
		NamespaceLabel string `json:"namespaceLabel"`
		// SecretName names a Secret in the manager's namespace, with a `token`, a `ca.crt` or both for that server.
		SecretName string `json:"secretName"`
	} `json:"prometheus"`
}

// Resources are a container's requests and limits. An empty one is left unset.
type Resources struct {
	// CPURequest is the container's request for CPU.
	CPURequest Text `json:"cpuRequest"`
	// CPULimit is its limit for CPU.
	CPULimit Text `json:"cpuLimit"`
	// MemoryRequest is its request for memory.
	MemoryRequest Text `json:"memoryRequest"`
	// MemoryLimit is its limit for memory.
	MemoryLimit Text `json:"memoryLimit"`
}

// Requirements converts r to a container's resources.
func (r Resources) Requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: resourceList(r.CPURequest, r.MemoryRequest),
		Limits:   resourceList(r.CPULimit, r.MemoryLimit),
	}
}

func resourceList(cpu, memory Text) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]Text{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
		if quantity, err := resource.ParseQuantity(string(text)); err == nil {
			list[name] = quantity
		}
	}
	return list
}
