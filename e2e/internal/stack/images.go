package stack

import (
	"context"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/image"
)

// ThirdParty is someone else's server. Pods start it by a command that is on PATH in both its images.
type ThirdParty struct {
	Name string
	// Public is its makers' own image.
	Public string
	// Conda is what to pack into an image for nodes that cannot pull the public one.
	Conda []string
	// Omit matches the names of files that would only make that image large.
	Omit []string
}

// LoadProgram builds one of our programs, and returns the name by which pods can run it.
func (s *Stack) LoadProgram(ctx context.Context, program image.Program) (name.Tag, error) {
	return s.loadFrom(ctx, s.Cluster.Source, program)
}

func (s *Stack) loadFrom(ctx context.Context, source checkout.Checkout, program image.Program) (name.Tag, error) {
	load, _ := s.loaded.LoadOrStore(source.Path(string(program)), sync.OnceValues(func() (name.Tag, error) {
		ctx := context.WithoutCancel(ctx) // other callers share the result
		version := "dev"
		if source != s.Cluster.Source {
			version = "other" // so that the image differs even if its code does not
		}
		img, err := program.Build(ctx, source, s.Arch, version)
		if err != nil {
			return name.Tag{}, err
		}
		return s.Cluster.Load(ctx, program.Name(), img)
	}))
	return load.(func() (name.Tag, error))()
}

// LoadThirdParty returns the image by which pods can run the server.
func (s *Stack) LoadThirdParty(ctx context.Context, server ThirdParty) (string, error) {
	if !s.Cluster.Offline() {
		return server.Public, nil
	}
	load, _ := s.loaded.LoadOrStore(server.Name, sync.OnceValues(func() (string, error) {
		ctx := context.WithoutCancel(ctx) // other callers share the result
		prefix, err := s.Cluster.Source.Conda(ctx, server.Name, server.Conda...)
		if err != nil {
			return "", err
		}
		return s.loadPrefix(ctx, server.Name, prefix, server.Omit...)
	}))
	return load.(func() (string, error))()
}

// loadPrefix packs a folder that has programs in bin.
func (s *Stack) loadPrefix(ctx context.Context, name, prefix string, omit ...string) (string, error) {
	img, err := image.Conda(prefix, omit...)
	if err != nil {
		return "", err
	}
	tag, err := s.Cluster.Load(ctx, name, img)
	return tag.String(), err
}

// loadStatic packs a statically linked program.
func (s *Stack) loadStatic(ctx context.Context, name, program string) (string, error) {
	img, err := image.Static(program, s.Arch)
	if err != nil {
		return "", err
	}
	tag, err := s.Cluster.Load(ctx, name, img)
	return tag.String(), err
}
