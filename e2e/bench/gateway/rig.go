package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/process"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/contract/offer"
)

const (
	// namespace has the gateway, the models and the caller.
	namespace = "default"
	chatPath  = "/v1/chat/completions"
)

// web takes no proxy from the environment.
var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// A rig is an API server with a key, and the programs of the part that is being measured.
type rig struct {
	*kube.Client
	source checkout.Checkout
	plane  *envtest.Environment
	// dir holds the kubeconfig and the logs.
	dir             string
	gateway, engine string
	key             string
	programs        []*exec.Cmd
	models          int
}

// A server is a program at an address.
type server struct {
	*exec.Cmd
	address string
}

func (b *bench) needRig(ctx context.Context) (_ *rig, err error) {
	if b.rig != nil {
		return b.rig, nil
	}
	r := &rig{gateway: b.program}
	if r.source, err = checkout.Find(); err != nil {
		return nil, err
	}
	if r.gateway == "" {
		if r.gateway, err = r.source.Build(ctx, "cmd/"+stack.LLMGatewayRelease, runtime.GOARCH, "dev"); err != nil {
			return nil, err
		}
	}
	if r.engine, err = r.source.Build(ctx, string(image.StandInEngine), runtime.GOARCH, "dev"); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "berth-bench-"); err != nil {
		return nil, err
	}
	b.rig = r
	if err := r.startAPIServer(ctx); err != nil {
		return nil, err
	}
	return r, r.makeKey(ctx)
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) startAPIServer(ctx context.Context) error {
	assets, err := command.Output(exec.CommandContext(ctx, r.source.Path("hack/tool.sh"), "envtest"))
	if err != nil {
		return err
	}
	crds, _ := filepath.Glob(r.source.Path("config/crd/*." + berthv1alpha1.GroupVersion.Group + ".yaml")) // The pattern is well formed.
	r.plane = &envtest.Environment{
		BinaryAssetsDirectory: assets, CRDDirectoryPaths: crds, UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute,
	}
	if _, err := r.plane.Start(); err != nil {
		return err
	}
	if err := os.WriteFile(r.path("kubeconfig"), r.plane.KubeConfig, 0o600); err != nil {
		return err
	}
	r.Client, err = kube.Connect(r.path("kubeconfig"))
	return err
}

// makeKey gives the key and its namespace every kind of limit, each too high to be reached.
func (r *rig) makeKey(ctx context.Context) error {
	high, meta := new(int64(1e14)), metav1.ObjectMeta{Namespace: namespace, Name: "bench"}
	limits := berthv1alpha1.Limits{RequestsPerMinute: high, TokensPerMinute: high, ConcurrentRequests: high, TokensPerDay: high, TokensPerMonth: high}
	r.key = apikey.New(client.ObjectKey{Namespace: namespace, Name: meta.Name})
	return errors.Join(
		r.Create(ctx, &berthv1alpha1.APIKey{ObjectMeta: meta, Spec: berthv1alpha1.APIKeySpec{Hash: apikey.Hash(r.key), Limits: limits}}),
		r.Create(ctx, &berthv1alpha1.UsageLimit{ObjectMeta: meta, Spec: berthv1alpha1.UsageLimitSpec{Limits: limits}}))
}

func (r *rig) stopPrograms() {
	for _, cmd := range r.programs {
		process.Kill(cmd)
	}
	r.programs = nil
	web.CloseIdleConnections()
}

// close keeps the logs if the run has failed, and returns its error.
func (r *rig) close(failure error) (err error) {
	if r.plane != nil {
		err = r.plane.Stop()
	}
	if failure == nil || errors.Is(failure, context.Canceled) {
		return errors.Join(failure, err, os.RemoveAll(r.dir))
	}
	return errors.Join(fmt.Errorf("%w; the logs are in %s", failure, r.dir), err)
}

// launch starts a program, and waits until it takes connections at an address. Env is its whole
// environment, since variables of the shell such as GOGC would skew the figures.
func (r *rig) launch(ctx context.Context, address string, env []string, args ...string) (*server, error) {
	log, err := os.OpenFile(r.path(filepath.Base(args[0])+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = r.dir, log, log, append([]string{}, env...) // With nil, it would inherit ours.
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.programs = append(r.programs, cmd)
	return &server{cmd, address}, poll.Until(ctx, time.Minute, args[0]+" to listen", func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// conda returns the path of one of a server's programs.
func (r *rig) conda(ctx context.Context, from stack.ThirdParty, program string) (string, error) {
	prefix, err := r.source.Conda(ctx, from.Name, from.Conda...)
	return filepath.Join(prefix, "bin", program), err
}

// startGateway runs one replica with the chart's defaults. Its records go to a file, as a container's do.
func (r *rig) startGateway(ctx context.Context, env ...string) (*server, error) {
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	return r.launch(ctx, "127.0.0.1:"+port, append(env, "POD_NAMESPACE="+namespace, "POD_IP=127.0.0.1"), r.gateway,
		"--kubeconfig="+r.path("kubeconfig"), "--host=127.0.0.1", "--port="+port, "--peer-port=0", "--metrics-addr=0", "--health-probe-addr=0")
}

// podAddresses returns loopback addresses that share a port, as the pods of a service do.
func podAddresses(n int) (addresses []string, _ error) {
	port, err := process.FreePort()
	for i := range n {
		addresses = append(addresses, fmt.Sprintf("127.0.1.%d:%s", i+1, port))
	}
	return addresses, err
}

// startStandIns runs that many engines in one process, and returns the first and the name of their model.
func (r *rig) startStandIns(ctx context.Context, n int) (_ *server, model string, _ error) {
	addresses, err := podAddresses(n)
	if err != nil {
		return nil, "", err
	}
	engine, err := r.launch(ctx, addresses[0], nil, append([]string{r.engine}, addresses...)...)
	if err != nil {
		return nil, "", err
	}
	model, err = r.offer(ctx, addresses)
	return engine, model, err
}

// offer does the work of a manager and of the kubelet, and returns the name of the new model.
func (r *rig) offer(ctx context.Context, addresses []string) (model string, _ error) {
	r.models++
	model = "model-" + strconv.Itoa(r.models)
	pods := offer.Pods{Selector: map[string]string{"model": model}}
	for i, text := range addresses {
		address := netip.MustParseAddrPort(text)
		pods.Port = intstr.FromInt32(int32(address.Port()))
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(model, "-", i), Labels: pods.Selector}}
		pod.Spec.Containers = []corev1.Container{{Name: "engine", Image: "engine"}}
		if err := r.Create(ctx, pod); err != nil {
			return "", err
		}
		pod.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: address.Addr().String(), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}
		if err := r.Status().Update(ctx, pod); err != nil {
			return "", err
		}
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: model}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	(&offer.Offer{Models: []string{model}, Revisions: []offer.Revision{{Pods: pods, Percent: 100}}}).WriteOn(service)
	return model, r.Create(ctx, service)
}

// request has the key. It is a POST unless the body is empty.
func (r *rig) request(ctx context.Context, address, path, body string) *http.Request {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, _ := http.NewRequestWithContext(ctx, method, "http://"+address+path, strings.NewReader(body)) // The URL is well formed.
	req.Header.Set("Authorization", "Bearer "+r.key)
	req.Header.Set("Content-Type", "application/json")
	return req
}

// open returns the body of a reply that has succeeded.
func (r *rig) open(ctx context.Context, address, path, body string) (io.ReadCloser, error) {
	resp, err := web.Do(r.request(ctx, address, path, body))
	if err != nil {
		return nil, err
	} else if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body) // A part of it will do.
		return nil, fmt.Errorf("%s answered %s: %s", address, resp.Status, text)
	}
	return resp.Body, nil
}

func (r *rig) call(ctx context.Context, address, path, body string) (string, error) {
	reply, err := r.open(ctx, address, path, body)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	return string(text), err
}

// await repeats a call until it succeeds.
func (r *rig) await(ctx context.Context, address, path, body string) error {
	return poll.Until(ctx, time.Minute, address+path, func(ctx context.Context) error {
		_, err := r.call(ctx, address, path, body)
		return err
	})
}
