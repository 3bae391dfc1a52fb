package v1alpha2

// EngineProfile is all that differs between model servers, apart from their pods.
type EngineProfile struct {
	// command is text by which Berth knows that a container's command starts this server, and takes its flags.
	Command string `json:"command,omitempty"`
	// paths are those that a route publishes, each with all below it.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Paths []string `json:"paths,omitempty"`
	// metrics names the server's own.
	Metrics EngineMetrics `json:"metrics,omitzero,omitempty"`
	// flags has the arguments for each of tensor, pipeline, data, expert, kvTransfer, traces, lora, maxRank,
	// maxAdapters, maxCpuAdapters and listen. {value} stands for the setting's value.
	Flags map[EngineSetting][]string `json:"flags,omitempty"`
	// adapters is unset for a server without LoRA.
	Adapters *EngineAdapters `json:"adapters,omitempty"`
}

// EngineSetting is something that a service may ask of its model server.
type EngineSetting string

// The settings. The value of SettingListen is a port on the loopback address.
const (
	SettingTensor         EngineSetting = "tensor"
	SettingPipeline       EngineSetting = "pipeline"
	SettingData           EngineSetting = "data"
	SettingExpert         EngineSetting = "expert"
	SettingKVTransfer     EngineSetting = "kvTransfer"
	SettingTraces         EngineSetting = "traces"
	SettingLoRA           EngineSetting = "lora"
	SettingMaxRank        EngineSetting = "maxRank"
	SettingMaxAdapters    EngineSetting = "maxAdapters"
	SettingMaxCPUAdapters EngineSetting = "maxCpuAdapters"
	SettingListen         EngineSetting = "listen"
)

// EngineMetrics lists the names that each gauge on /metrics may have.
type EngineMetrics struct {
	// waiting counts the requests in the queue.
	// +listType=atomic
	Waiting []string `json:"waiting,omitempty"`
	// running counts those that are being answered.
	// +listType=atomic
	Running []string `json:"running,omitempty"`
	// cacheUse is the used part of the KV cache, from 0 to 1.
	// +listType=atomic
	CacheUse []string `json:"cacheUse,omitempty"`
}

// EngineAdapters says how a server gets LoRA adapters, and how a request picks one.
type EngineAdapters struct {
	// flag comes before the adapters that the server loads at its start.
	Flag string `json:"flag"`
	// value follows it for each, with {name} and {path} filled in.
	Value string `json:"value"`
	// select is a JSON object with the fields that pick an adapter, in which {base}, {name} and {index}
	// are filled in. Unset, a request's model is the adapter's name.
	Select string `json:"select,omitempty"`
	// selectNone has the fields for the base model, if it needs any.
	SelectNone string `json:"selectNone,omitempty"`
	// live is set if the server can load adapters while it runs.
	Live *LiveAdapters `json:"live,omitempty"`
}

// LiveAdapters describes an API that takes lora_name and lora_path, and lists adapters in /v1/models.
type LiveAdapters struct {
	// args turn the API on.
	// +listType=atomic
	Args []string `json:"args,omitempty"`
	// env has variables that turn it on.
	Env map[string]string `json:"env,omitempty"`
	// keyVariable is the one that may have a key, which the server then asks for.
	KeyVariable string `json:"keyVariable,omitempty"`
	// loadPath takes a POST.
	LoadPath string `json:"loadPath"`
	// unloadPath takes a POST.
	UnloadPath string `json:"unloadPath"`
	// closedPaths are further ones that change adapters. No caller reaches these or the two above.
	// +listType=atomic
	ClosedPaths []string `json:"closedPaths,omitempty"`
	// file is one that every adapter has.
	File string `json:"file,omitempty"`
}
