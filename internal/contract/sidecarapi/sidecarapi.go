// Package sidecarapi is what isvc-manager and the sidecar, whose container is named agent, agree on.
package sidecarapi

import "github.com/berth-serving/berth/internal/base/digest"

const (
	// Container is the name of the sidecar's container.
	Container = "agent"
	// Port takes the requests for the model server.
	Port = 9081
	// AdminPort serves /metrics and ReportPath.
	AdminPort = 9082
	// ReportPath answers with a Report.
	ReportPath = "/models"

	// ProbeVariable holds the model server's readiness probe, as JSON.
	ProbeVariable = "SERVING_READINESS_PROBE"
	// BatchTimeoutVariable is the seconds that the server may take for a batch. It is not a flag,
	// so that a cluster that still names KServe's agent image keeps working.
	BatchTimeoutVariable = "BATCHER_TIMEOUT"
	// LoggerAuthorityDir holds the authority of an HTTPS sink.
	LoggerAuthorityDir = "/etc/tls/logger"

	// ModelsFile is the key of a multi-model service's ConfigMap. It holds a JSON array of Model.
	ModelsFile = "models.json"
)

// A Model is one that the sidecar should load.
type Model struct {
	Name string `json:"modelName"`
	Spec Spec   `json:"modelSpec"`
}

// Spec is a TrainedModel's spec.model.
type Spec struct {
	StorageURI string `json:"storageUri"`
	Framework  string `json:"framework"`
	Memory     string `json:"memory"`
	// Version, if set, is the only one of an adapter's source that will do.
	Version string `json:"version,omitempty"`
}

// Digest tells one spec from another without showing its URI, which may be signed. It leaves out the version.
func (s Spec) Digest() string {
	s.Version = ""
	sum, _ := digest.JSON(s) // strings always marshal
	return sum
}

// A Report says how far one pod has got with each model, by name.
type Report map[string]Progress

// Progress is the state of one version of a model.
type Progress struct {
	// Digest is that of the Spec.
	Digest  string `json:"digest"`
	Phase   Phase  `json:"phase"`
	Message string `json:"message,omitempty"`
	// Version is the source's, for an adapter that is loaded.
	Version string `json:"version,omitempty"`
}

// A Phase is also the reason of a TrainedModel's condition.
type Phase string

// A model that failed stays in that phase while it is tried again.
const (
	Loading        Phase = "Loading"
	Loaded         Phase = "Loaded"
	DownloadFailed Phase = "DownloadFailed"
	LoadFailed     Phase = "LoadFailed"
)

const (
	// AdapterContainer is the name of the sidecar that stands in front of a language model with adapters.
	AdapterContainer = "adapters"
	// AdapterReadyPath is on AdminPort. It answers 200 while the model server has the adapters that it can have.
	AdapterReadyPath = "/ready"
	// ServerPrefix comes before the names of those variables of the server that the sidecar has too.
	ServerPrefix = "SERVER_"
)

// AdapterID is the name under which a model server knows one version of an adapter. With a name for each version,
// the next can be loaded beside it, and no prompt that the last has cached is used for it.
func AdapterID(name, uri string) string { return "berth-lora-" + digest.Bytes([]byte(name+"\n"+uri)) }
