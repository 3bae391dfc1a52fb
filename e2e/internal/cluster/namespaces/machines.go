//go:build linux

package namespaces

import (
	"bytes"
	"embed"
	"errors"
	"path"
	"text/template"

	"github.com/berth-serving/berth/e2e/internal/cluster/namespaces/host"
)

const (
	controlPlaneName = "control-plane"
	apiAddress       = controlPlaneIP + ":6443"

	// Paths within a host.
	toolsDir         = "/opt/kubernetes"
	configDir        = "/etc/kubernetes/"
	containerdSocket = "/run/containerd/containerd.sock"
	systemPath       = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
)

//go:embed config
var configFiles embed.FS

// hostBuilder writes each host's files and says what it runs.
type hostBuilder struct {
	ca *identity
	// tools is the conda environment that has Kubernetes.
	tools           string
	strictOwnership bool
}

func (b hostBuilder) baseSpec(name string) host.Spec {
	return host.Spec{
		Name:   name,
		Mounts: map[string]string{"/usr": "/usr", toolsDir: b.tools},
		Path:   toolsDir + "/bin:" + systemPath,
	}
}

func (b hostBuilder) controlPlane(h host.Host) (host.Spec, error) {
	spec := b.baseSpec(controlPlaneName)
	spec.ForwardTo = apiAddress
	// The bridge is a plain switch, whatever the machine's default is.
	spec.Sysctls = map[string]string{"bridge/bridge-nf-call-iptables": "0"}
	spec.Daemons = [][]string{
		{"etcd", "--data-dir=/run/etcd", "--listen-peer-urls=http://127.0.0.1:2380",
			"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"},
		b.apiServerCommand(),
		{"kube-controller-manager", "--kubeconfig=" + configDir + "controller-manager.kubeconfig", "--leader-elect=false", "--secure-port=0",
			"--use-service-account-credentials", "--root-ca-file=" + configDir + "ca.crt"},
		{"kube-scheduler", "--kubeconfig=" + configDir + "scheduler.kubeconfig", "--leader-elect=false", "--secure-port=0"},
	}
	if err := writeFrontProxyCredentials(h); err != nil {
		return spec, err
	}
	return spec, b.writeCredentials(h, map[string]subject{
		"apiserver": {user: "kube-apiserver", groups: []string{"system:masters"}, hosts: []string{
			"127.0.0.1", controlPlaneIP, apiServiceIP, "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
		}},
		"controller-manager": {user: "system:kube-controller-manager"},
		"scheduler":          {user: "system:kube-scheduler"},
		"tokens":             {user: "service-account-tokens"},
	})
}

// writeFrontProxyCredentials lets the API server vouch for users to servers such as metrics-server.
// Those believe any certificate from this authority, so it is not the cluster's.
func writeFrontProxyCredentials(h host.Host) error {
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	id, err := ca.issue(subject{user: "front-proxy"})
	if err != nil {
		return err
	}
	return errors.Join(
		h.WriteFile(configDir+"front-proxy-ca.crt", ca.certPEM),
		h.WriteFile(configDir+"front-proxy.crt", id.certPEM),
		h.WriteFile(configDir+"front-proxy.key", id.keyPEM))
}

func (b hostBuilder) apiServerCommand() []string {
	admission := "NodeRestriction"
	if b.strictOwnership {
		admission += ",OwnerReferencesPermissionEnforcement"
	}
	return []string{
		"kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address=" + controlPlaneIP,
		"--service-cluster-ip-range=" + serviceCIDR,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=" + admission,
		// No kube-proxy runs here, so webhooks are called at their pods' addresses.
		"--enable-aggregator-routing",
		"--requestheader-client-ca-file=" + configDir + "front-proxy-ca.crt",
		"--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + configDir + "front-proxy.crt",
		"--proxy-client-key-file=" + configDir + "front-proxy.key",
		"--client-ca-file=" + configDir + "ca.crt",
		"--tls-cert-file=" + configDir + "apiserver.crt",
		"--tls-private-key-file=" + configDir + "apiserver.key",
		"--kubelet-certificate-authority=" + configDir + "ca.crt",
		"--kubelet-client-certificate=" + configDir + "apiserver.crt",
		"--kubelet-client-key=" + configDir + "apiserver.key",
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + configDir + "tokens.crt",
		"--service-account-signing-key-file=" + configDir + "tokens.key",
	}
}

func (b hostBuilder) node(h host.Host, n node) (host.Spec, error) {
	spec := b.baseSpec(n.name())
	spec.Sysctls = map[string]string{"ipv4/ip_forward": "1", "bridge/bridge-nf-call-iptables": "1"}
	// The kubelet insists on these, and would otherwise set them for the whole machine.
	spec.FakeSysctls = map[string]string{
		"kernel/keys/root_maxbytes": "25000000",
		"kernel/keys/root_maxkeys":  "1000000",
		"kernel/panic":              "10",
		"kernel/panic_on_oops":      "1",
		"vm/overcommit_memory":      "1",
		"vm/panic_on_oom":           "0",
	}
	spec.Daemons = [][]string{
		{"containerd", "--config=" + configDir + "containerd.toml"},
		{"kubelet", "--config=" + configDir + "kubelet.yaml", "--kubeconfig=" + configDir + "kubelet.kubeconfig", "--node-ip=" + n.ip()},
		{"kube-proxy", "--config=" + configDir + "kube-proxy.yaml"},
	}
	return spec, errors.Join(writeNodeConfig(h, n), b.writeCredentials(h, map[string]subject{
		"kubelet":    {user: "system:node:" + n.name(), groups: []string{"system:nodes"}, hosts: []string{n.ip()}},
		"kube-proxy": {user: "system:kube-proxy"},
	}))
}

// writeCredentials writes ca.crt, and NAME.crt, NAME.key and NAME.kubeconfig for each subject.
func (b hostBuilder) writeCredentials(h host.Host, subjects map[string]subject) error {
	errs := []error{h.WriteFile(configDir+"ca.crt", b.ca.certPEM)}
	for name, s := range subjects {
		id, err := b.ca.issue(s)
		if err != nil {
			return err
		}
		kubeconfig, err := b.ca.kubeconfig(apiAddress, id)
		errs = append(errs, err,
			h.WriteFile(configDir+name+".crt", id.certPEM),
			h.WriteFile(configDir+name+".key", id.keyPEM),
			h.WriteFile(configDir+name+".kubeconfig", kubeconfig))
	}
	return errors.Join(errs...)
}

func writeNodeConfig(h host.Host, n node) error {
	templates, err := template.ParseFS(configFiles, "config/*")
	if err != nil {
		return err
	}
	values := struct{ Config, Tools, Socket, PauseImage, DNS, ClusterCIDR, NodeCIDR string }{
		Config: path.Clean(configDir), Tools: toolsDir, Socket: containerdSocket, PauseImage: pauseImage,
		DNS: dnsServiceIP, ClusterCIDR: podCIDR, NodeCIDR: n.podCIDR(),
	}
	for _, t := range templates.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, values); err != nil {
			return err
		}
		if err := h.WriteFile(configDir+t.Name(), text.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
