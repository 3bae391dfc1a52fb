package berth_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/berth-serving/berth/"

// tiers may import only those after them.
var tiers = []string{"cmd", "controllers", "internal", "config", "apis"}

// layers lists the folders of internal/, each with the others that it may import.
var layers = map[string][]string{
	"version":   {},
	"base":      {"version"},
	"contract":  {"version", "base"},
	"storage":   {"version", "base", "contract"},
	"operator":  {"version", "base"},
	"serving":   {"version", "base", "contract", "operator"},
	"dataplane": {"version", "base", "contract", "storage", "operator"},
	"testing":   {"version", "base", "contract", "operator", "serving"},
}

var (
	cloudSDK      = regexp.MustCompile(`^(github.com/(aws|Azure)/|cloud.google.com/|google.golang.org/api/|github.com/sigstore/|oras.land/|` + module + `internal/storage)`)
	isInModelsPod = regexp.MustCompile(`/cmd/(router|sidecar|storage-initializer)$`)
	apiClient     = regexp.MustCompile(`^(sigs.k8s.io/controller-runtime|k8s.io/client-go)`)
)

// forbidden says why pkg must not depend on dep, or returns "".
func forbidden(pkg, dep string) string {
	from := strings.Split(strings.TrimPrefix(pkg, module), "/")
	if path, ours := strings.CutPrefix(dep, module); ours {
		to := strings.Split(path, "/")
		if slices.Index(tiers, to[0]) < slices.Index(tiers, from[0]) {
			return "imports run one way"
		}
		if from[0] == "controllers" && to[0] == "controllers" && from[1] != to[1] {
			return "no domain imports another"
		}
		if from[0] == "internal" && to[0] == "internal" && from[1] != to[1] && !slices.Contains(layers[from[1]], to[1]) {
			return "the layer " + from[1] + " may not import " + to[1]
		}
		if from[0] == "cmd" && strings.HasPrefix(path, "internal/testing/") {
			return "only tests use internal/testing"
		}
	}
	switch {
	case strings.HasSuffix(pkg, "-manager") && cloudSDK.MatchString(dep):
		return "no manager links a cloud SDK"
	case strings.HasSuffix(pkg, "kubectl-berth") && cloudSDK.MatchString(dep):
		return "the plugin links no cloud SDK"
	case isInModelsPod.MatchString(pkg) && strings.HasPrefix(dep, "sigs.k8s.io/controller-runtime"):
		return "what runs in a model's pod is no controller"
	case from[0] == "apis" && apiClient.MatchString(dep):
		return "apis holds types only"
	}
	return ""
}

func TestImports(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"cmd/isvc-manager ")
	for line := range strings.Lines(string(out)) {
		if packages := strings.Fields(line); strings.HasPrefix(line, module) {
			for _, dep := range packages[1:] {
				assert.Empty(t, forbidden(packages[0], dep), "%s depends on %s", packages[0], dep)
			}
		}
	}
}

func TestEachFolderOfInternalIsALayer(t *testing.T) {
	folders, err := os.ReadDir("internal")
	require.NoError(t, err)
	for _, folder := range folders {
		assert.Contains(t, layers, folder.Name())
	}
}
