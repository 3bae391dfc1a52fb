package status

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// adviceByReason says what to try for each reason. In a command, REF is the resource and NS its namespace.
var adviceByReason = []struct{ reasons, advice, command string }{
	{"ModelDownloadFailed DownloadFailed JobFailed", "Check the model's URI, and the credentials of the service account. The download is tried again by itself.", ""},
	{"OutOfMemory", "Raise the container's resources.limits.memory.", "kubectl edit REF"},
	{"ContainerCrashed LoadFailed", "Read the whole log, and check that the runtime suits the model's format and version.", ""},
	{"ImagePullFailed", "Check the image's name and tag, and imagePullSecrets if the registry is private.", ""},
	{"ContainerConfigError", "Create the Secret or ConfigMap that the message names, or correct the container.", ""},
	{"Unschedulable", "Lower the requests, loosen nodeSelector and affinity, add a toleration, or add a node.", ""},
	{"QuotaExceeded", "Lower the requests or replicas, or have the quota raised.", "kubectl describe resourcequota -n NS"},
	{"PodRejected", "Change the pod to suit the policy that the message names.", "kubectl edit REF"},
	{"PodFailed", "Look at the node's condition. The pod is replaced by itself.", ""},
	{"ProgressDeadlineExceeded", "Check the readiness probe and its port, and the pod's volumes.", ""},
	{"RuntimeNotRecognized RuntimeDisabled NoSupportingRuntime InvalidRuntime",
		"Install or enable a runtime for the model's format, or name another in model.runtime.", "kubectl get servingruntimes,clusterservingruntimes -n NS"},
	{"SecretNotFound SecretInvalid", "Create or correct the Secret that the message names.", "kubectl get secrets,serviceaccounts -n NS"},
	{"CABundleNotFound", "Create the ConfigMap that the message names.", ""},
	{"GatewayNotFound GatewaysNotReady ParentStatusNotAvailable NoMatchingListener NotAllowedByListeners NoMatchingListenerHostname WaitingForGateway",
		"Check that the Gateway exists, is programmed, and allows routes from this namespace.", "kubectl get gateways -A"},
	{"CRDNotInstalled", "Install the project that the message names. Berth notices within seconds.", "kubectl berth doctor"},
	{"InvalidSettings", "Correct the ConfigMap inferenceservice-config.", "kubectl berth doctor"},
	{"ReconcileFailed " + reasonUnobserved, "If this lasts, check the manager.", "kubectl berth doctor"},
	{"NameTaken", "Delete or rename the object that is in the way, or give this resource another name.", ""},
	{"ConfigNotFound CombineBaseError", "Check baseRefs, and the configs that it names.", "kubectl get llminferenceserviceconfigs -A"},
	{"InvalidSpec InvalidGPUAllocation InvalidStorageURI InvalidHost RefsInvalid", "Correct the field that the message names.", "kubectl edit REF"},
	{"ServiceNotFound InferenceServiceNotFound", "Create the InferenceService, or correct its name.", "kubectl get isvc -n NS"},
	{"MemoryResourceNotAvailable", "Raise the memory limit of the model's service, or remove another of its models.", ""},
	{"WaitingForModelCache", "Look at the cache that the message names.", "kubectl berth status -n NS"},
	{"StorageLimitExceeded InsufficientDisk", "Raise the node group's storageLimit, free the disk, or delete another cache.", "kubectl get localmodelnodegroups"},
	{"CanaryFailed CanaryDeadlineExceeded", "The stable revision serves. Correct the edit or take it back; the canary is then tried again.", "kubectl edit REF"},
	{"CanaryErrorRate CanaryLatency CanarySampleFailed CanaryQueryFailed", "The stable revision serves. Read the evidence, and then correct the edit or take it back.", "kubectl berth rollout history REF"},
	{"Stopped", "To resume, remove the annotation.", "kubectl annotate REF " + serving.StopAnnotation + "-"},
	{reasonDeleting, "If this lasts, check the controllers that the finalizers belong to.", ""},
}

// adviceByText is for causes that share their reason with others, which need another cure. Kubernetes' own
// words in the message or in an Event tell them apart. $1 is the name that those words give.
var adviceByText = []struct {
	text            *regexp.Regexp
	advice, command string
}{
	{regexp.MustCompile(`persistentvolumeclaim "([a-z0-9.-]+)" not found`),
		"Create the PersistentVolumeClaim $1, or correct its name in the model's URI or in volumes.", "kubectl get pvc -n NS"},
	{regexp.MustCompile(`unbound immediate PersistentVolumeClaims`), "See why the pod's claim has no volume.", "kubectl describe pvc -n NS"},
	{regexp.MustCompile(`(?i)serviceaccount "([a-z0-9.-]+)" not found`),
		"Create the ServiceAccount $1, or correct serviceAccountName.", "kubectl get serviceaccounts -n NS"},
	{regexp.MustCompile(`MountVolume.* (?:secret|configmap) "([a-z0-9.-]+)" not found`),
		"Create the Secret or ConfigMap $1, or correct its name in volumes.", "kubectl get secrets,configmaps -n NS"},
	{regexp.MustCompile(`probe failed: .*:(\d+): connect: connection refused`),
		"Nothing listens on port $1. If the log shows that the model is loading, wait. If it shows another port, give that one in the container's ports.", ""},
}

func (c *Cause) advise(n *Node) {
	advice, command := "Do what the message says. The conditions and Events may say more.", "kubectl describe REF"
	if n.Health == Progressing {
		advice, command = "Wait for it.", "kubectl berth status REF --watch"
	}
	for _, known := range adviceByReason {
		if slices.Contains(strings.Fields(known.reasons), c.Reason) {
			advice, command = known.advice, cmp.Or(known.command, c.Command)
		}
	}
	// An earlier Event may tell of something that has been cured since, so the newest text that is known counts.
	for _, evidence := range append(slices.Clip(c.Events), c.Message) {
		for _, known := range adviceByText {
			if match := known.text.FindStringSubmatchIndex(evidence); match != nil {
				advice, command = string(known.text.ExpandString(nil, known.advice, evidence, match)), cmp.Or(known.command, c.Command)
			}
		}
	}
	if strings.Contains(c.Message, engine.AwaitsApproval) {
		advice, command = "Look at the canary's figures, and approve its step if they are good.", "kubectl berth rollout status REF --watch=false"
	}
	c.Advice, c.Command = advice, strings.NewReplacer("REF", cluster.Ref(n.resource), "NS", n.Namespace).Replace(command)
}
