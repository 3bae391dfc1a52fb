# `make help` lists the targets.
# The make of macOS has no .SHELLFLAGS, so each recipe stops at a failure by itself.
SHELL := bash
.DEFAULT_GOAL := help

ifeq ($(shell command -v go),)
$(error Berth needs Go 1.26: install it from https://go.dev/dl/)
endif

MODULES := apis . e2e hack/tools
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# One set of compiler flags for build, vet, lint and images, so they share the build cache.
export CGO_ENABLED := 0
# A workspace would hide a module's missing requirements, and choose other versions that have to be compiled again.
export GOWORK := off
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)
# No test may ask a cloud's metadata service for credentials.
export AWS_EC2_METADATA_DISABLED := true

# `./...` stops at a module's edge.
each-module = for m in $(MODULES); do (cd $$m && $(1)) || exit; done

.PHONY: help build generate verify vet lint test fuzz e2e images dist demo demo-down bench bench-storage bench-router bench-localmodel

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build every binary into bin/
	go build -ldflags '-X github.com/berth-serving/berth/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...

generate: ## Regenerate deep copies, CRDs, RBAC rules, presets, their copies in the charts, and the reference pages
	hack/generate.sh

verify: ## Fail if a generated file or a go.mod is out of date
	hack/verify.sh

vet: ## Run go vet on each module, without the workspace
	$(call each-module,go vet -tags e2e ./...)

lint: ## Run golangci-lint, helm lint and actionlint
	lint=$$(hack/tool.sh golangci-lint) || exit; $(call each-module,$$lint run --config $(CURDIR)/.golangci.yml)
	helm=$$(hack/tool.sh helm) && "$$helm" lint --quiet --strict charts/*
	actionlint=$$(hack/tool.sh actionlint) && "$$actionlint"

test: ## Run the unit and envtest tests under the race detector
	@command -v $$(go env CC) >/dev/null || { echo "error: the race detector needs a C compiler: install gcc, or Xcode's command line tools" >&2; exit 1; }
	KUBEBUILDER_ASSETS=$$(hack/tool.sh envtest) || exit; export KUBEBUILDER_ASSETS; \
	$(call each-module,CGO_ENABLED=1 go test -race -vet=off -timeout 30m ./...)

FUZZTIME ?= 5m
fuzz: ## Run each fuzz target for FUZZTIME
	git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -C "$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x || exit; \
	done

e2e: ## Run the end-to-end tests on a real cluster
	cd e2e && go test -tags e2e -count 1 -p 1 -timeout 40m -v ./tests/...

.PHONY: neighbours
neighbours: export BERTH_TEST_NEIGHBOURS := 1
neighbours: ## Run Berth beside metrics-server, KEDA, Argo Rollouts, Knative, Azurite and Helm 3, which is slow
	azurite=$$(hack/tool.sh azurite); PATH=$$azurite:$$PATH go test -count 1 -run Azurite ./internal/storage
	cd e2e && go test -tags e2e -count 1 -timeout 120m -parallel 4 -v -run '^Test(HPA|KEDA|ArgoRollouts|Knative|Traefik)' ./tests
	KUBEBUILDER_ASSETS=$$(hack/tool.sh envtest) BERTH_HELM_VERSION=3.19.0 go test -count 1 -timeout 60m -run 'Takeover|Installations' ./test
	cd e2e && BERTH_HELM_VERSION=3.19.0 go test -tags e2e -count 1 -timeout 40m -v -run 'Installs|Outlive|Takeover' ./tests

# $(call flag,NAME,VARIABLE) passes a variable on, if the user set it.
flag = $(if $(filter-out file undefined,$(origin $(2))),$(if $($(2)),--$(1) "$$$(2)"))
release-flags = $(call flag,repository,REGISTRY) $(call flag,components,COMPONENTS) $(call flag,out,DIST)

images: bin/berth-dev ## Build the images without Docker: push them to REGISTRY, or else write them to dist/images/
	@bin/berth-dev images $(release-flags) $(call flag,arch,PLATFORMS) $(call flag,tag,VERSION) $(if $(REGISTRY),--push)

dist: bin/berth-dev ## Build all that a release needs into dist/; with PUSH=1, also push its images and charts to REGISTRY
	@bin/berth-dev dist $(release-flags) $(call flag,platforms,PLATFORMS) $(if $(filter 1,$(PUSH)),$(if $(REGISTRY),--push,$(error PUSH=1 needs REGISTRY)))

demo: bin/berth-dev ## Start a cluster, install Berth, and get a prediction and a chat reply
	@bin/berth-dev demo

demo-down: bin/berth-dev ## Remove what `make demo` made
	@bin/berth-dev demo-down

bench: build ## Measure the managers at scale on a real API server, and soak them
	cd e2e && go run ./bench/scale

bench-storage: build ## Time the storage initializer beside s5cmd
	cd e2e && go run ./bench/storage

bench-router: build ## Measure the router and the sidecar beside nginx, with wrk
	cd e2e && go run ./bench/router

.PHONY: bench-memory
bench-memory: build ## Check that the router and the sidecar keep to their memory limits under large bodies
	cd e2e && go run ./bench/router -memory

.PHONY: bench-activator
bench-activator: ## Time a wake-up, and a warm request through the activator, on a real cluster
	cd e2e && go run ./bench/activator

.PHONY: bench-gateway
bench-gateway: ## Measure the gateway for language models against its targets; PARTS chooses some
	cd e2e && go run ./bench/gateway $(call flag,parts,PARTS)

.PHONY: bench-rollouts
bench-rollouts: ## Simulate the judge of canaries, and a bursty day of scaling
	go test ./internal/serving/judge ./internal/base/autoscale -run '^$$' -bench . -benchtime 1x

bench-localmodel: ## Time a cached model's start on a real cluster, and count a large fleet's writes
	cd e2e && go run ./bench/localmodel
	go test ./controllers/localmodel -run '^$$' -bench . -benchtime 1x -timeout 60m

.PHONY: bin/berth-dev
bin/berth-dev:
	@cd e2e && go build -o ../bin/berth-dev ./cmd/berth-dev
