# What docs/localmodel.md takes for granted: two nodes, a service, and KServe's model cache with a download under way.
{apiVersion: v1, kind: Node, metadata: {name: gpu-1}}
---
{apiVersion: v1, kind: Node, metadata: {name: gpu-2}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kserve-localmodel-jobs}}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: qwen}
spec: {predictor: {model: {modelFormat: {name: huggingface}, storageUri: "hf://Qwen/Qwen2.5-0.5B-Instruct"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kserve-localmodel-controller-manager, namespace: kserve}
spec:
  selector: {matchLabels: {app: manager}}
  template: {metadata: {labels: {app: manager}}, spec: {containers: [{name: manager, image: absent}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kserve-localmodelnode-agent, namespace: kserve}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: manager, image: absent}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: qwen-gpu-1x7k2p, namespace: kserve-localmodel-jobs, labels: {model: qwen, node: gpu-1}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: download, image: absent}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: models-s3, namespace: kserve-localmodel-jobs}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: models, namespace: kserve-localmodel-jobs}, secrets: [{name: models-s3}]}
