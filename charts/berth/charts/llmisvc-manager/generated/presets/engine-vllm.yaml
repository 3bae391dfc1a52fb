# vLLM's pods come from the presets for each shape, such as template.yaml.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-engine-vllm
spec:
  engine: vllm
  engineProfile:
    command: vllm
    # It serves others on the same port, which pause it, load adapters or pass a request on unchecked.
    paths: [/v1/completions, /v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/audio, /v1/realtime,
      /rerank, /v1/rerank, /v2/rerank, /score, /v1/score, /classify, /pooling, /v1/models, /health]
    metrics:
      waiting: ["vllm:num_requests_waiting"]
      running: ["vllm:num_requests_running"]
      cacheUse: ["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"]
    flags:
      tensor: [--tensor-parallel-size, "{value}"]
      pipeline: [--pipeline-parallel-size, "{value}"]
      data: [--data-parallel-size, "{value}"]
      expert: [--enable-expert-parallel]
      kvTransfer: [--kv-transfer-config, "{value}"]
      traces: [--otlp-traces-endpoint, "{value}", --collect-detailed-traces, all]
      lora: [--enable-lora]
      maxRank: ["--max-lora-rank={value}"]
      maxAdapters: ["--max-loras={value}"]
      maxCpuAdapters: ["--max-cpu-loras={value}"]
      listen: [--host, 127.0.0.1, --port, "{value}"]
    adapters:
      flag: --lora-modules
      value: "{name}={path}"
      live:
        env: {VLLM_ALLOW_RUNTIME_LORA_UPDATING: "True"}
        keyVariable: VLLM_API_KEY
        loadPath: /v1/load_lora_adapter
        unloadPath: /v1/unload_lora_adapter
        closedPaths: [/adapters]
        file: adapter_config.json
