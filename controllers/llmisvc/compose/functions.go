package compose

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/base/placeholder"
)

// functions are KServe's, and give the same text.
var functions = placeholder.Functions{
	"ChildName":        {Args: 2, Call: childName},
	"shutdownTimeout":  {Args: 2, Call: shutdownTimeout},
	"kvTransferConfig": {Args: 1, Call: kvTransferFlag},
}

func childName(args []any) (string, error) {
	parent, isText := args[0].(string)
	suffix, isAlsoText := args[1].(string)
	if !isText || !isAlsoText {
		return "", errors.New("ChildName takes a name and a suffix")
	}
	return names.Child(parent, suffix), nil
}

// shutdownTimeout is the seconds that a server has to finish its requests: the pod's grace period,
// less its preStop hook and a margin for the process to end.
func shutdownTimeout(args []any) (string, error) {
	const defaultGrace, margin = 60, 5
	pod, isPod := args[0].(*corev1.PodSpec)
	preStop, err := strconv.ParseInt(fmt.Sprint(args[1]), 10, 32)
	if err != nil || (!isPod && args[0] != "") {
		return "", errors.New("shutdownTimeout takes a pod, such as .Spec.Template, and a number of seconds")
	}
	grace := ptr.Deref(ptr.Deref(pod, corev1.PodSpec{}).TerminationGracePeriodSeconds, defaultGrace)
	return strconv.FormatInt(max(0, grace-preStop-min(margin, grace)), 10), nil
}

// kvTransferFlag is for the inside of double quotes in a shell script.
func kvTransferFlag(args []any) (string, error) {
	if args[0] == "" {
		return "", nil
	}
	kv, isOffloading := args[0].(*v1alpha2.KVCacheOffloadingSpec)
	if !isOffloading {
		return "", errors.New("kvTransferConfig takes .Spec.KVCacheOffloading or .Spec.Prefill.KVCacheOffloading")
	}
	return "--kv-transfer-config '" + strings.ReplaceAll(KVTransferConfig(kv), `"`, `\"`) + "'", nil
}

// KVCachePath is where a model server finds a secondary tier of its KV cache.
func KVCachePath(tier int) string { return fmt.Sprint("/mnt/kv-cache-", tier) }

// KVTransferConfig returns the value of vLLM's --kv-transfer-config that offloads its cache. The keys are sorted.
func KVTransferConfig(kv *v1alpha2.KVCacheOffloadingSpec) string {
	type tier struct {
		RootDir string `json:"root_dir"`
		Type    string `json:"type"`
	}
	var config struct {
		Connector string `json:"kv_connector"`
		Extra     struct {
			Bytes    int64  `json:"cpu_bytes_to_use"`
			Eviction string `json:"eviction_policy,omitempty"`
			Tiers    []tier `json:"secondary_tiers,omitempty"`
			Spec     string `json:"spec_name"`
		} `json:"kv_connector_extra_config"`
		Role string `json:"kv_role"`
	}
	config.Connector, config.Role = "OffloadingConnector", "kv_both"
	config.Extra.Bytes, config.Extra.Eviction, config.Extra.Spec = kv.CPU.Value(), kv.EvictionPolicy, "TieringOffloadingSpec"
	for i := range kv.Secondary {
		config.Extra.Tiers = append(config.Extra.Tiers, tier{KVCachePath(i), "fs"})
	}
	text, _ := json.Marshal(config) // Strings and numbers always marshal.
	return string(text)
}
