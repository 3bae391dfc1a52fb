package image

import (
	"context"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth-serving/berth/e2e/internal/checkout"
)

// Program is the folder of a main package, relative to the checkout.
type Program string

// The programs that test clusters run.
const (
	StorageInitializer Program = "cmd/storage-initializer"
	Router             Program = "cmd/router"
	Sidecar            Program = "cmd/sidecar"
	ExampleServer      Program = "e2e/examples/example-server"
	ExampleTransformer Program = "e2e/examples/example-transformer"
	TLSProxy           Program = "e2e/internal/tlsproxy"
	Peer               Program = "e2e/internal/peer"
	KeyServer          Program = "e2e/internal/keyserver"
	StandInEngine      Program = "e2e/internal/standin/engine"
)

// Name is the name of the program and of its image.
func (p Program) Name() string { return path.Base(string(p)) }

// Build compiles the program and returns its image.
func (p Program) Build(ctx context.Context, source checkout.Checkout, arch, version string) (v1.Image, error) {
	program, err := source.Build(ctx, string(p), arch, version)
	if err != nil {
		return nil, err
	}
	return Static(program, arch)
}
