package render

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// predictorHost is how a transformer or explainer finds the predictor.
func (res *Resolved) predictorHost() string {
	if mesh := res.meshURL(); mesh != nil {
		return mesh.Host
	}
	return manifest.Parts(res.Service)[0].ChildName() + "." + res.Service.Namespace
}

// meshURL returns where ModelMesh serves the predictor, or nil if it does not yet.
func (res *Resolved) meshURL() *url.URL {
	parsed, err := url.Parse(res.Service.Status.Components[v1beta1.PredictorComponent].URL)
	if res.Mode != v1beta1.ModelMesh || err != nil || parsed.Host == "" {
		return nil
	}
	return parsed
}

// AwaitsMesh reports whether the other components cannot be rendered yet, for want of the predictor's address.
func (res *Resolved) AwaitsMesh() bool { return res.Mode == v1beta1.ModelMesh && res.meshURL() == nil }

func (c *Component) protocolFlag() flag {
	switch mesh := c.Resolved.meshURL(); {
	case mesh == nil || c.Type != v1beta1.TransformerComponent:
		return flag{}
	case mesh.Scheme == "grpc":
		return flag{"--protocol", "grpc-v2"}
	}
	return flag{"--protocol", "v2"}
}

// addCallerArgs gives a transformer or a custom explainer the flags that KServe's SDK expects.
func (c *Component) addCallerArgs(server *corev1.Container) {
	server.Args = append(server.Args, unlessGiven(server.Args,
		c.protocolFlag(),
		flag{"--model_name", c.Resolved.Service.Name},
		flag{"--predictor_host", c.Resolved.predictorHost()},
		flag{"--http_port", strconv.Itoa(defaultPort)},
		c.workersFlag(),
	)...)
}

func (c *Component) artContainer() corev1.Container {
	art, cfg := c.Resolved.Service.Spec.Explainer.ART, c.Resolved.Settings.Explainers.ART
	server := *art.Container.DeepCopy()
	if server.Image == "" && server.SecurityContext == nil {
		server.SecurityContext = podspec.Unprivileged()
		podspec.Confine(c.Pod, &server, podspec.Restricted())
	}
	server.Image = cmp.Or(server.Image, cfg.Image+":"+ptr.Deref(art.RuntimeVersion, string(cfg.DefaultVersion)))
	flags := []flag{
		{"--model_name", c.Resolved.Service.Name},
		{"--http_port", strconv.Itoa(defaultPort)},
		{"--predictor_host", c.Resolved.predictorHost()},
		c.workersFlag(),
	}
	if !c.Files().IsEmpty() {
		flags = append(flags, flag{"--storage_uri", modelmount.DefaultPath})
	}
	flags = append(flags, flag{"--adversary_type", art.Type})
	for _, key := range slices.Sorted(maps.Keys(art.Config)) {
		flags = append(flags, flag{"--" + key, art.Config[key]})
	}
	server.Args = append(unlessGiven(server.Args, flags...), server.Args...)
	return server
}

// A flag without a name is skipped.
type flag struct{ name, value string }

func (c *Component) workersFlag() flag {
	if c.ContainerConcurrency == nil {
		return flag{}
	}
	return flag{"--workers", strconv.FormatInt(*c.ContainerConcurrency, 10)}
}

func unlessGiven(given []string, flags ...flag) (args []string) {
	for _, f := range flags {
		if f.name != "" && !hasFlag(given, f.name) {
			args = append(args, f.name, f.value)
		}
	}
	return args
}

func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
}
