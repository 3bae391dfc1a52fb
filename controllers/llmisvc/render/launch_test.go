package render_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/llmtest"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// standIns record what vllm is given, and play the cluster's DNS.
var standIns = map[string]string{
	"vllm":    `printf '%s\0' "$@"; env >&2`,
	"python3": `echo "${VLLM_VERSION:-}"`,
	"getent":  `[ "$2" = m-0.m.ns ] && echo "10.0.0.7  $2"`,
}

var kubeletSyntax = regexp.MustCompile(`\$\$|\$\(HOME\)`)

// launch runs a pod's main container, and returns vllm's arguments and what went to standard error.
func launch(t *testing.T, pod *render.Pod, env ...string) (args []string, stderr string, _ error) {
	t.Helper()
	bin := t.TempDir()
	for name, script := range standIns {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script), 0o755))
	}
	c := podspec.Container(pod.Template.Spec.Containers, "main")
	line := slices.Concat(c.Command, c.Args)
	for i := range line {
		line[i] = kubeletSyntax.ReplaceAllStringFunc(line[i], func(s string) string { return map[string]string{"$$": "$", "$(HOME)": "/home"}[s] })
	}
	cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
	cmd.Dir, cmd.Env = bin, slices.Concat(env, []string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	for _, v := range c.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"), complaints.String(), err
}

func TestEachPresetLaunchesVLLM(t *testing.T) {
	const (
		data, pipeline = "worker: {}, parallelism: {data: 8, dataLocal: 2, tensor: 4, expert: true}", "worker: {}, parallelism: {pipeline: 4}"
		dataFlags      = "--enable-expert-parallel --tensor-parallel-size 4 --data-parallel-size 8 --data-parallel-size-local 2 --data-parallel-rpc-port 5555 "
		pipelineFlags  = "--pipeline-parallel-size 4 --nnodes 4 --distributed-executor-backend mp "
		quiet          = "--disable-uvicorn-access-log"
	)
	for shape, want := range map[string][]string{
		"parallelism: {tensor: 2, pipeline: 2}": {quiet + " --tensor-parallel-size 2 --pipeline-parallel-size 2"},
		data: {
			dataFlags + quiet + " --data-parallel-address 10.0.0.7 --api-server-count 8",
			dataFlags + "--headless " + quiet + " --data-parallel-address 10.0.0.7 --data-parallel-start-rank 6",
		},
		pipeline: {
			pipelineFlags + quiet + " --master-addr 10.0.0.7 --node-rank 0",
			pipelineFlags + "--headless " + quiet + " --master-addr 10.0.0.7 --node-rank 3",
		},
	} {
		for _, role := range []struct {
			spec, port string
			engine     int
		}{{"{%}", "8000", 0}, {"{%, prefill: {}}", "8001", 0}, {"prefill: {%}", "8000", 1}} {
			spec := strings.Replace(role.spec, "%", shape, 1)
			pods := resolve(t, llmtest.Service(t, spec), render.Facts{}).Engines[role.engine].Pods
			require.Len(t, pods, len(want))
			for i, pod := range pods {
				args, stderr, err := launch(t, pod, "LWS_LEADER_ADDRESS=m-0.m.ns", "LWS_WORKER_INDEX="+[]string{"0", "3"}[i])
				require.NoError(t, err, stderr)
				assert.Equal(t, "serve /mnt/models --served-model-name m publishers/ns/models/m --port "+role.port+" "+want[i], strings.Join(args, " "), spec)
			}
		}
	}
}

func TestTLSReachesVLLM(t *testing.T) {
	args, _, err := launch(t, resolve(t, llmtest.Service(t, "{}"), render.Facts{TLS: true}).Engines[0].Pods[0])
	require.NoError(t, err)
	assert.Equal(t, []string{"--enable-ssl-refresh", "--ssl-certfile", "/var/run/kserve/tls/tls.crt", "--ssl-keyfile", "/var/run/kserve/tls/tls.key"}, args[8:])
}

func TestALeaderThatDoesNotResolveIsUsedByName(t *testing.T) {
	pod := resolve(t, llmtest.Service(t, "{worker: {}, parallelism: {pipeline: 2}}"), render.Facts{}).Engines[0].Pods[1]
	args, _, err := launch(t, pod, "LWS_LEADER_ADDRESS=unknown", "DP_ADDRESS_RESOLVE_ATTEMPTS=0")
	require.NoError(t, err)
	assert.Contains(t, strings.Join(args, " "), "--master-addr unknown")
}

const chatTemplate = "{% for m in messages %}{{ '<|' + m['role'] + '|>\\n' }}\n  {{- m.content }} `id` $USER \"*\"{% endfor %}"

func TestTextStaysText(t *testing.T) {
	const name = "my \"model\" `id` $(HOME) $$ {{ .Name }}; *"
	svc := llmtest.Service(t, `model: {uri: "", lora: {adapters: [{name: sql, uri: "hf://acme/sql"}, {name: "a=b, $(HOME)", uri: "pvc://c/a"}]}}`)
	svc.Spec.Model.Name = new(name)
	svc.Spec.Template = &corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main",
		Args: []string{"--chat-template", chatTemplate, "", `{"a": 1}`, "--max-model-len 4096", `'{"b": 2}'`, `--c='d e'`},
		Env:  []corev1.EnvVar{{Name: "VLLM_ADDITIONAL_ARGS", Value: "--kv '{\"role\": \"both\"}'\r\n--host ${POD_IP} * # a comment"}},
	}}}
	args, stderr, err := launch(t, resolve(t, svc, render.Facts{}).Engines[0].Pods[0], "POD_IP=10.0.0.9")
	require.NoError(t, err, stderr)
	assert.Equal(t, []string{
		"serve", "/mnt/models", "--served-model-name", name, "publishers/ns/models/" + name, "--port", "8000", "--disable-uvicorn-access-log",
		"--kv", `{"role": "both"}`, "--host", "10.0.0.9", "*",
		"--lora-modules", "sql=/mnt/lora/0", "publishers/ns/models/sql=/mnt/lora/0",
		`{"name":"a=b, $(HOME)","path":"/mnt/lora/1"}`, `{"name":"publishers/ns/models/a=b, $(HOME)","path":"/mnt/lora/1"}`, "--enable-lora",
		"--chat-template", chatTemplate, "", `{"a": 1}`, "--max-model-len", "4096", `{"b": 2}`, "--c=d e",
	}, args)
}

func TestUnbalancedQuotesAreReported(t *testing.T) {
	svc := llmtest.Service(t, `template: {containers: [{name: main, env: [{name: VLLM_ADDITIONAL_ARGS, value: "--a 'b"}]}]}`)
	_, stderr, err := launch(t, resolve(t, svc, render.Facts{}).Engines[0].Pods[0])
	assert.Error(t, err)
	assert.Contains(t, stderr, "check the quotes in VLLM_ADDITIONAL_ARGS")
}

// TestAPresetThatEvaluatesItsArguments uses one of the kind that a KServe user has installed.
func TestAPresetThatEvaluatesItsArguments(t *testing.T) {
	preset := llmtest.Config(t, "kserve-config-llm-template", `
template:
  containers:
    - name: main
      command:
        - /bin/bash
        - -c
        - |
          eval "vllm serve /mnt/models \
            --served-model-name {{ .Spec.Model.Name }} \
            {{- if .GlobalConfig.EnableTLS }} --enable-ssl-refresh{{- end }} \
            ${VLLM_ADDITIONAL_ARGS} $@"
        - --`)
	svc := llmtest.Service(t, `{parallelism: {tensor: 2, pipeline: 2}, model: {uri: "", lora: {adapters: [{name: "it's", uri: "pvc://a/b"}]}}}`)
	svc.Spec.Template = &corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Args: []string{"--pipeline_parallel_size 3", "--chat-template=" + chatTemplate}}}}
	args, stderr, err := launch(t, resolve(t, svc, render.Facts{}, preset).Engines[0].Pods[0])
	require.NoError(t, err, stderr)
	assert.Equal(t, []string{
		"serve", "/mnt/models", "--served-model-name", "m", "--tensor-parallel-size", "2",
		"--lora-modules", `{"name":"it's","path":"/mnt/lora/0"}`, `{"name":"publishers/ns/models/it's","path":"/mnt/lora/0"}`,
		"--enable-lora", "--pipeline_parallel_size", "3", "--chat-template=" + chatTemplate,
	}, args)
}

func TestRoCE(t *testing.T) {
	sysfs := t.TempDir()
	const ipv4, ipv6 = "0000:0000:0000:0000:0000:ffff:0a00:0001", "fe80:0000:0000:0000:0000:0000:0000:0001"
	for device, d := range map[string]struct{ state, ipv4At string }{"mlx5_0": {"4: ACTIVE", "5"}, "mlx5_1": {"4: ACTIVE", "5"}, "mlx5_2": {"4: ACTIVE", "3"}, "mlx5_3": {"1: DOWN", "3"}} {
		for file, content := range map[string]string{
			"state": d.state, "gids/1": ipv6, "gid_attrs/types/1": "RoCE v2", "gids/2": ipv4, "gid_attrs/types/2": "IB/RoCE v1",
			"gids/" + d.ipv4At: ipv4, "gid_attrs/types/" + d.ipv4At: "RoCE v2",
		} {
			path := filepath.Join(sysfs, device, "ports", "1", file)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(content+"\n"), 0o644))
		}
	}
	pod := resolve(t, llmtest.Service(t, "{}"), render.Facts{}).Engines[0].Pods[0]
	variables := func(env ...string) []string {
		_, stderr, err := launch(t, pod, append(env, "KSERVE_INFER_ROCE=true", "INFINIBAND_SYSFS="+sysfs)...)
		require.NoError(t, err, stderr)
		return strings.Split(stderr, "\n")
	}
	assert.Subset(t, variables(), []string{
		"NCCL_IB_HCA=mlx5_0,mlx5_1,mlx5_2", "NVSHMEM_HCA_LIST=mlx5_0:1,mlx5_1:1,mlx5_2:1", "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,mlx5_2:1",
		"NCCL_IB_GID_INDEX=5", "NVSHMEM_IB_GID_INDEX=5", "UCX_IB_GID_INDEX=5",
	})
	assert.Subset(t, variables("NCCL_IB_GID_INDEX=7", "NCCL_IB_HCA=mine"), []string{"NCCL_IB_HCA=mine", "UCX_IB_GID_INDEX=7"})
}

func TestTheSpecReachesVLLM(t *testing.T) {
	const gpu = "{containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}"
	for want, spec := range map[string]string{
		"--enable-lora --max-lora-rank=32 --max-loras=3":                                                                   "model: {uri: '', lora: {maxRank: 32, maxAdapters: 3}}",
		`--kv-transfer-config {"kv_connector":"OffloadingConnector","kv_connector_extra_config":{"cpu_bytes_to_use":1024,`: "kvCacheOffloading: {cpu: 1Ki}",
		"--otlp-traces-endpoint http://otel-collector:4317 --collect-detailed-traces all":                                  "tracing: {}",
		"--data-parallel-size 2 --data-parallel-size-local=2":                                                              "{parallelism: {data: 2, dataLocal: 2}, template: {containers: [{name: main, args: [--data-parallel-size-local=2]}]}}",
		"--shutdown-timeout=100": "template: {terminationGracePeriodSeconds: 120}",
		// Two tensor ranks, and one GPU in each pod.
		"--nnodes 2 --master-addr 10.0.0.7 --node-rank 0": "{parallelism: {tensor: 2, data: 1, dataLocal: 1}, template: " + gpu + ", worker: " + gpu + "}",
	} {
		w := resolve(t, llmtest.Service(t, spec), render.Facts{}).Engines[0]
		args, stderr, err := launch(t, w.Pods[0], "VLLM_VERSION=0.22.1", "LWS_LEADER_ADDRESS=m-0.m.ns", fmt.Sprint("LWS_GROUP_SIZE=", rules.GroupSize(w.Spec)))
		require.NoError(t, err, stderr)
		assert.Contains(t, strings.Join(args, " "), want)
	}
}

func TestAServiceNamedVLLMSetsNoPort(t *testing.T) {
	beside := render.Facts{HasVLLMService: true}
	_, environment, err := launch(t, resolve(t, llmtest.Service(t, "{}"), beside).Engines[0].Pods[0], "VLLM_PORT=tcp://10.0.0.1:80")
	require.NoError(t, err)
	assert.NotContains(t, environment, "VLLM_PORT")

	own := llmtest.Service(t, "template: {containers: [{name: main, command: [vllm, serve]}]}")
	assert.Equal(t, new(false), resolve(t, own, beside).Engines[0].Pods[0].Template.Spec.EnableServiceLinks)
}
