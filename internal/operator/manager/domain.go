package manager

import (
	"os"
	"strings"
)

// clusterDomain returns the DNS suffix of Services: the one given, else the one that the kubelet
// put in this pod's search list.
func clusterDomain(given, resolvConf string) string {
	if given = strings.Trim(given, ". \t\r\n"); given != "" {
		return given
	}
	content, _ := os.ReadFile(resolvConf) // outside a pod there is nothing to find
	for line := range strings.Lines(string(content)) {
		if !strings.HasPrefix(line, "search") {
			continue
		}
		for entry := range strings.FieldsSeq(line) {
			if domain, found := strings.CutPrefix(entry, "svc."); found {
				return strings.TrimSuffix(domain, ".")
			}
		}
	}
	return "cluster.local"
}
