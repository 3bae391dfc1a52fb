package oci

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

const dockerHub = "docker.io"

// registryURL returns where a registry's API is.
func registryURL(vars env.Vars, registry string) (*url.URL, error) {
	plain, err := vars.List(origin.PlainHTTPVariable)
	u := &url.URL{Scheme: "https", Host: registry}
	if slices.ContainsFunc(plain, func(host string) bool { return strings.EqualFold(host, registry) }) {
		u.Scheme = "http"
	}
	if registry == dockerHub {
		u.Host = "registry-1.docker.io"
	}
	return u, err
}

type mirror struct {
	origin.Mirror
	url *url.URL
}

// mirrorsOf returns a registry's mirrors, in the order to try them.
func mirrorsOf(vars env.Vars, registry string) (mirrors []mirror, _ error) {
	var all []origin.Mirror
	if json.Unmarshal([]byte(cmp.Or(vars.Get(origin.MirrorsVariable), "[]")), &all) != nil {
		return nil, fault.New(fault.Invalid, `%s is not a JSON array; write it as [{"registry": "*", "url": "https://host"}]`, origin.MirrorsVariable)
	}
	node := vars.Get(origin.NodeVariable)
	if strings.Contains(node, ":") {
		node = "[" + node + "]"
	}
	for _, m := range all {
		if m.Registry != "*" && !strings.EqualFold(m.Registry, registry) {
			continue
		}
		u, err := remote.ParseEndpoint("a url in "+origin.MirrorsVariable, strings.ReplaceAll(m.URL, origin.NodePlaceholder, node), "https")
		if err != nil {
			return nil, err
		}
		mirrors = append(mirrors, mirror{m, u})
	}
	return mirrors, nil
}
