// Package doctor examines an installation: what is there, what the resources in use lack, and what a
// takeover from KServe would change. It only reads.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A Level says how much a finding matters.
type Level string

// The levels. Only a Problem makes the command fail.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Problem Level = "problem"
)

// The areas, in the order in which they are printed.
const (
	installation = "Installation"
	inUse        = "Features in use"
	takeover     = "Takeover from KServe"
)

// shownResources is how many of a finding's resources are named in print.
const shownResources = 5

// A Finding is one fact.
type Finding struct {
	Area    string `json:"area"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
	// Resources are those that it is true of.
	Resources []string `json:"resources,omitempty"`
}

// A Report is the findings.
type Report struct {
	Findings []*Finding `json:"findings"`
}

// A checker collects the findings of one Report.
type checker struct {
	Report
	cluster  *cluster.Cluster
	snapshot *dryrun.Snapshot
	// namespace is empty for all.
	namespace string
	// kserve maps the name of each Berth manager to the namespace in which KServe's counterpart runs, if it does.
	kserve map[string]string
	// byMessage indexes the findings, so that those with the same message are merged.
	byMessage map[string]*Finding
}

// Check looks at the resources in a namespace, or in all. Home is the namespace in which to expect the
// managers if none is found.
func Check(ctx context.Context, c *cluster.Cluster, namespace, home string) (*Report, error) {
	e := &checker{cluster: c, namespace: namespace, kserve: map[string]string{}, byMessage: map[string]*Finding{}}
	err := e.warnIfForbidden(e.findKServe(ctx), "KServe's leases")
	if err == nil {
		e.snapshot, err = dryrun.Live(ctx, c, cmp.Or(e.kserve[kinds.ISVCManager], e.kserve[kinds.LLMManager], home))
	}
	if err != nil {
		return nil, err
	}
	e.checkComponents()
	for _, check := range []struct {
		what string
		run  func(context.Context) error
	}{
		{"the CRDs", e.checkCRDs}, {"the webhooks", e.checkWebhooks}, {"the settings", e.checkSettings}, {"the storage containers", e.checkStorageContainers},
		{"the managers that resources need", e.checkManagers}, {"the gateway-only services", e.checkGatewayOnly}, {"the resources", e.checkResources},
	} {
		if err := e.warnIfForbidden(check.run(ctx), check.what); err != nil {
			return nil, err
		}
	}
	if unseen := e.snapshot.Unseen(); len(unseen) > 0 {
		e.add(inUse, Warning, "You may not read some objects, so they were taken to be absent", "", unseen...)
	}
	return &e.Report, nil
}

func (e *checker) warnIfForbidden(err error, what string) error {
	if apierrors.IsForbidden(err) {
		e.add(installation, Warning, "You may not read enough to check "+what, "Ask an administrator, or limit the check with -n.")
		return nil
	} else if err != nil {
		return fmt.Errorf("checking %s: %w", what, err)
	}
	return nil
}

// add records a finding, or adds the resources to an earlier one with the same message.
func (e *checker) add(area string, level Level, message, advice string, resources ...string) {
	f := e.byMessage[message]
	if f == nil {
		f = &Finding{Area: area, Level: level, Message: message, Advice: advice}
		e.byMessage[message], e.Findings = f, append(e.Findings, f)
	}
	f.Resources = slices.Compact(append(f.Resources, resources...))
}

// Healthy reports whether there is no Problem.
func (r *Report) Healthy() bool {
	return !slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Level == Problem })
}

var colours = map[Level]terminal.Colour{OK: terminal.Green, Warning: terminal.Yellow, Problem: terminal.Red}

// Print writes the findings by area.
func (r *Report) Print(w terminal.Writer) {
	const indent = "           "
	for _, area := range []string{installation, inUse, takeover} {
		findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f *Finding) bool { return f.Area != area })
		if len(findings) > 0 {
			w.Line(terminal.Bold, "%s", area)
		}
		for _, f := range findings {
			w.Join(w.Paint(colours[f.Level], fmt.Sprintf("  %-9s", f.Level)), w.Paint(terminal.Plain, terminal.OneLine(f.Message)))
			if more := len(f.Resources) - shownResources; more > 0 {
				w.Line(terminal.Faint, indent+"%s, and %d more", strings.Join(f.Resources[:shownResources], ", "), more)
			} else if len(f.Resources) > 0 {
				w.Line(terminal.Faint, indent+"%s", strings.Join(f.Resources, ", "))
			}
			if f.Advice != "" {
				w.Line(terminal.Plain, indent+"%s", f.Advice)
			}
		}
	}
}
