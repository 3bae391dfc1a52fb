package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/process"
)

const (
	// home is the managers' namespace.
	home = "kserve"
	// waitTimeout is the time allowed for any one wait.
	waitTimeout = 20 * time.Minute
)

// A program is one that can be killed and started again.
type program struct {
	*exec.Cmd
	args []string
	// env is the whole environment, since variables of the shell such as GOGC would skew the figures.
	env []string
	log string
	// ready returns nil once it serves.
	ready func(context.Context) error
}

func (p *program) start(ctx context.Context) error {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append([]string{}, p.env...) // With nil, it would inherit ours.
	if err := cmd.Start(); err != nil {
		return err
	}
	p.Cmd = cmd
	return poll.Until(ctx, 2*time.Minute, p.args[0]+" to start", p.ready)
}

func (p *program) restart(ctx context.Context) error {
	process.Kill(p.Cmd)
	return p.start(ctx)
}

func atOnce(context.Context) error { return nil }

// A controlPlane is etcd and kube-apiserver, and what has been started beside them.
type controlPlane struct {
	*kube.Client
	// dir holds the logs, the kubeconfigs, and the certificate that every server uses.
	dir, assets string
	certificate []byte
	apiServer   *program
	collector   *program
	programs    []*program
}

func (c *controlPlane) path(name string) string { return filepath.Join(c.dir, name) }

func (c *controlPlane) launch(ctx context.Context, ready func(context.Context) error, args ...string) (*program, error) {
	return c.launchWithEnv(ctx, nil, ready, args...)
}

func (c *controlPlane) launchWithEnv(ctx context.Context, env []string, ready func(context.Context) error, args ...string) (*program, error) {
	p := &program{args: args, env: env, log: c.path(filepath.Base(args[0]) + ".log"), ready: ready}
	c.programs = append(c.programs, p)
	return p, p.start(ctx)
}

func (c *controlPlane) stop() {
	for _, p := range c.programs {
		if p.Cmd != nil {
			process.Kill(p.Cmd)
		}
	}
}

func freePorts(n int) (ports []string, _ error) {
	for len(ports) < n {
		port, err := process.FreePort()
		if err != nil {
			return nil, err
		} else if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports, nil
}

func (c *controlPlane) start(ctx context.Context, managers []string) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd := "http://127.0.0.1:" + ports[0]
	if err := c.writeCredentials("https://127.0.0.1:"+ports[2], managers); err != nil {
		return err
	}
	if c.Client, err = kube.Connect(c.path("admin")); err != nil {
		return err
	}
	if _, err := c.launch(ctx, atOnce, filepath.Join(c.assets, "etcd"), "--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:"+ports[1]); err != nil {
		return err
	}
	key := c.path("tls.key")
	c.apiServer, err = c.launch(ctx, c.Ready, filepath.Join(c.assets, "kube-apiserver"), "--etcd-servers="+etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--secure-port="+ports[2],
		"--tls-cert-file="+c.path("tls.crt"), "--tls-private-key-file="+key, "--token-auth-file="+c.path("tokens"), "--authorization-mode=RBAC",
		"--service-cluster-ip-range=10.96.0.0/16", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=https://bench", "--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	return err
}

// writeCredentials writes a kubeconfig under each user's name. The managers are service accounts,
// so the API server's priority and fairness treats them as it would in a cluster.
func (c *controlPlane) writeCredentials(server string, managers []string) (err error) {
	var key []byte
	if c.certificate, key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil); err != nil {
		return err
	}
	var tokens []byte
	for _, user := range append([]string{"admin"}, managers...) {
		token, group := rand.Text(), "system:serviceaccounts"
		if user == "admin" {
			group = "system:masters"
		}
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,%s\n", token, user, group)
		err = errors.Join(err, clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:  map[string]*clientcmdapi.Cluster{"bench": {Server: server, CertificateAuthorityData: c.certificate}},
			AuthInfos: map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
			Contexts:  map[string]*clientcmdapi.Context{"bench": {Cluster: "bench", AuthInfo: user}}, CurrentContext: "bench",
		}, c.path(user)))
	}
	return cmp.Or(err, os.WriteFile(c.path("tokens"), tokens, 0o600),
		os.WriteFile(c.path("tls.crt"), c.certificate, 0o600), os.WriteFile(c.path("tls.key"), key, 0o600))
}

// collectGarbage starts Kubernetes' own garbage collector.
func (c *controlPlane) collectGarbage(ctx context.Context) (err error) {
	c.collector, err = c.launch(ctx, atOnce, filepath.Join(c.assets, "kube-controller-manager"), "--kubeconfig="+c.path("admin"),
		"--controllers=garbage-collector-controller", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")
	if err != nil {
		return fmt.Errorf("%w; the soak needs it beside kube-apiserver, as in conda-forge's kubernetes-server", err)
	}
	return nil
}

// crash restarts the API server and the garbage collector. In a real cluster the collector would lose its
// lease and restart too. One that kept running would miss an owner that was replaced while its watch was down.
func (c *controlPlane) crash(ctx context.Context) error {
	process.Kill(c.collector.Cmd)
	if err := c.apiServer.restart(ctx); err != nil {
		return err
	}
	return c.collector.start(ctx)
}
