package stack

import (
	"context"
	_ "embed"
	"encoding/base64"
	"path/filepath"

	"github.com/berth-serving/berth/e2e/internal/checkout"
)

const (
	lwsModule = "sigs.k8s.io/lws@v0.10.0"
	// lwsFit replaces the one dependency of that module which does not compile with Berth's newer k8s.io/api.
	lwsFit       = "k8s.io/component-helpers => k8s.io/component-helpers v0.37.2"
	lwsName      = "lws"
	lwsNamespace = "lws-system"
	lwsProbe     = `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: probe, namespace: ` + lwsNamespace + `},
  spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: c}]}}}}}`
)

//go:embed manifests/lws.yaml
var lwsManifest string

// InstallLeaderWorkerSet builds that project's controller from source and runs it, with its own
// CRDs and RBAC rules.
func (s *Stack) InstallLeaderWorkerSet(ctx context.Context) error {
	module, err := checkout.CopyModule(ctx, lwsModule)
	if err != nil {
		return err
	}
	program, err := module.BuildBeside(ctx, s.Cluster.Source, "cmd", lwsName, s.Arch, lwsFit)
	if err != nil {
		return err
	}
	image, err := s.loadStatic(ctx, lwsName, program)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(module.Path("config/crd/bases/*.yaml"))
	for _, file := range append(files, module.Path("config/rbac/role.yaml")) {
		if err == nil {
			err = s.ApplyFile(ctx, file)
		}
	}
	if err == nil {
		err = s.runLeaderWorkerSet(ctx, image)
	}
	return err
}

// runLeaderWorkerSet supplies a certificate, because one that the controller made itself would take a
// minute to reach its volume.
func (s *Stack) runLeaderWorkerSet(ctx context.Context, image string) error {
	certificate, err := NewCertificate("lws-webhook-service." + lwsNamespace + ".svc")
	if err != nil {
		return err
	}
	err = s.ApplyManifest(ctx, lwsManifest, struct {
		Certificate
		Namespace, Image, Bundle string
	}{certificate, lwsNamespace, image, base64.StdEncoding.EncodeToString([]byte(certificate.CA))})
	if err == nil {
		err = s.WaitForRollout(ctx, lwsNamespace, lwsName)
	}
	if err != nil {
		return err
	}
	return s.waitForManifestAdmission(ctx, "LeaderWorkerSet", lwsProbe)
}
