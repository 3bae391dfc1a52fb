//go:build linux

package namespaces

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/e2e/internal/cluster/namespaces/host"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const packageDir = "e2e/internal/cluster/namespaces"

var condaPackages = []string{
	"kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3",
	"etcd=3.4.16", "cni-plugins=1.3.0", "coredns=1.8.4",
}

//go:embed coredns.yaml
var dnsManifest string

// Up starts the cluster unless it is running, and waits until pods can find each other.
func (p *Provider) Up(ctx context.Context) error {
	tools, err := p.Source.Conda(ctx, "kubernetes", condaPackages...)
	if err != nil {
		return err
	}
	if !p.running() {
		err = p.start(ctx, tools)
	}
	if err == nil {
		err = p.startDNS(ctx, tools)
	}
	if err != nil && ctx.Err() == nil {
		// The logs are about to be removed with the hosts.
		return fmt.Errorf("%w%s", err, p.logTails())
	}
	return err
}

// Down ends the hosts and removes their cgroups and files.
func (p *Provider) Down(ctx context.Context) error {
	var group errgroup.Group
	for _, h := range p.hosts() {
		group.Go(func() error { return h.Remove(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(p.Dir, KubectlPath))
}

func (p *Provider) host(name string) host.Host { return host.Host(filepath.Join(p.Dir, name)) }

func (p *Provider) hosts() []host.Host {
	hosts := []host.Host{p.host(controlPlaneName)}
	for _, n := range nodes {
		hosts = append(hosts, p.host(n.name()))
	}
	return hosts
}

func (p *Provider) running() bool {
	return !slices.ContainsFunc(p.hosts(), func(h host.Host) bool {
		_, err := h.PID()
		return err != nil
	})
}

func (p *Provider) start(ctx context.Context, tools string) error {
	// A reboot or a crash may have left part of a cluster.
	if err := p.Down(ctx); err != nil {
		return err
	}
	initProgram, err := p.Source.Build(ctx, packageDir+"/hostinit", runtime.GOARCH, "dev")
	if err != nil {
		return err
	}
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	plan := hostBuilder{ca: ca, tools: tools, strictOwnership: p.StrictOwnership}

	controlPlanePID, err := p.startControlPlane(plan, initProgram)
	if err != nil {
		return err
	}
	// A kubelet that finds no API server backs off for longer than the server takes to start.
	if err := p.waitForAPI(ctx); err != nil {
		return err
	}
	p.Report("The control plane is up; starting %d nodes", len(nodes))
	for _, n := range nodes {
		if err := p.startNode(plan, initProgram, n, controlPlanePID); err != nil {
			return err
		}
	}
	return os.Symlink(filepath.Join(tools, "bin", "kubectl"), filepath.Join(p.Dir, KubectlPath))
}

func (p *Provider) startControlPlane(plan hostBuilder, initProgram string) (pid int, err error) {
	h := p.host(controlPlaneName)
	spec, err := plan.controlPlane(h)
	if err != nil {
		return 0, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	if err := p.writeKubeconfig(plan.ca, listener.Addr().String()); err != nil {
		return 0, err
	}
	socket, err := listener.File()
	if err != nil {
		return 0, err
	}
	defer socket.Close()

	launched, err := h.Launch(initProgram, socket)
	if err != nil {
		return 0, err
	}
	if err := wireControlPlane(launched.PID); err != nil {
		return 0, err
	}
	return launched.PID, launched.Boot(spec)
}

func (p *Provider) startNode(plan hostBuilder, initProgram string, n node, controlPlanePID int) error {
	h := p.host(n.name())
	spec, err := plan.node(h, n)
	if err != nil {
		return err
	}
	launched, err := h.Launch(initProgram, nil)
	if err != nil {
		return err
	}
	if err := wireNode(n, launched.PID, controlPlanePID); err != nil {
		return err
	}
	return launched.Boot(spec)
}

func (p *Provider) writeKubeconfig(ca *identity, address string) error {
	admin, err := ca.issue(subject{user: "admin", groups: []string{"system:masters"}})
	if err != nil {
		return err
	}
	kubeconfig, err := ca.kubeconfig(address, admin)
	if err != nil {
		return err
	}
	return os.WriteFile(p.Kubeconfig, kubeconfig, 0o600)
}

func (p *Provider) waitForAPI(ctx context.Context) error {
	c, err := kube.Connect(p.Kubeconfig)
	if err != nil {
		return err
	}
	return poll.Until(ctx, 2*time.Minute, "the API server", c.Ready)
}

func (p *Provider) startDNS(ctx context.Context, tools string) error {
	if err := p.loadSystemImages(ctx, tools); err != nil {
		return err
	}
	c, err := kube.Connect(p.Kubeconfig)
	if err != nil {
		return err
	}
	if err := c.ApplyManifest(ctx, dnsManifest, struct{ Image, IP string }{dnsImage, dnsServiceIP}); err != nil {
		return err
	}
	for _, n := range nodes {
		if err := waitForNode(ctx, c, n); err != nil {
			return err
		}
	}
	return c.WaitForRollout(ctx, metav1.NamespaceSystem, "coredns")
}

func waitForNode(ctx context.Context, c *kube.Client, n node) error {
	live := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name()}}
	return c.WaitFor(ctx, live, "to take pods", func() error {
		// A node is registered with the not-ready taint.
		if len(live.Spec.Taints) > 0 {
			return errors.New("it has the taint " + live.Spec.Taints[0].Key)
		}
		return nil
	})
}

func (p *Provider) logTails() string {
	const linesPerLog = 3
	var tails strings.Builder
	for _, h := range p.hosts() {
		logs := os.DirFS(h.Path("var/log"))
		names, _ := fs.Glob(logs, "*.log") // Fails only on a bad pattern.
		for _, name := range names {
			if text, err := fs.ReadFile(logs, name); err == nil && len(text) > 0 {
				lines := slices.Collect(strings.Lines(string(text)))
				fmt.Fprintf(&tails, "\n== %s on %s\n%s", name, filepath.Base(string(h)), strings.Join(lines[max(0, len(lines)-linesPerLog):], ""))
			}
		}
	}
	return tails.String()
}
