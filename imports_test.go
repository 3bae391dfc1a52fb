package berth_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/berth-serving/berth/"

// layers may import only those after them. The kubectl plugin is above the domains, since it runs them all.
var layers = []string{"cmd", "kubectl", "controllers", "internal", "config", "apis"}

var (
	cloudSDK  = regexp.MustCompile(`^(github.com/(aws|Azure)/|cloud.google.com/|google.golang.org/api/|` + module + `internal/storage)`)
	apiClient = regexp.MustCompile(`^(sigs.k8s.io/controller-runtime|k8s.io/client-go)`)
)

// forbidden says why pkg must not depend on dep, or returns "".
func forbidden(pkg, dep string) string {
	from := strings.Split(strings.TrimPrefix(pkg, module), "/")
	if path, ours := strings.CutPrefix(dep, module); ours {
		to := strings.Split(path, "/")
		if slices.Index(layers, to[0]) < slices.Index(layers, from[0]) {
			return "imports run one way"
		}
		if from[0] == "controllers" && to[0] == "controllers" && from[1] != to[1] {
			return "no domain imports another"
		}
	}
	switch {
	case strings.HasSuffix(pkg, "-manager") && cloudSDK.MatchString(dep):
		return "no manager links a cloud SDK"
	case strings.HasSuffix(pkg, "kubectl-berth") && cloudSDK.MatchString(dep):
		return "the plugin links no cloud SDK"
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
