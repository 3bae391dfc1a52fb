// Package status explains the state of a resource: its tree down to the pods, the root cause, and what to try.
package status

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// Health is an object's state in a word.
type Health string

// The values of Health. An object without a status of its own, such as a Service, has none.
const (
	Ready       Health = "Ready"
	Progressing Health = "Progressing"
	Failing     Health = "Failing"
	Stopped     Health = "Stopped"
)

// A Report is one look at a resource.
type Report struct {
	Resource *Node  `json:"resource"`
	URL      string `json:"url,omitempty"`
	// Cause is nil if the resource is ready and nothing is in progress.
	Cause *Cause `json:"cause,omitempty"`
	// Notes are conditions that have no bearing on Ready, and what the user may not read.
	Notes []string `json:"notes,omitempty"`
}

// A Cause is the deepest reason that could be found.
type Cause struct {
	// Object is the kind and name of where the trouble is.
	Object  string `json:"object"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Container is the one that Log is from.
	Container string   `json:"container,omitempty"`
	Log       []string `json:"log,omitempty"`
	Events    []string `json:"events,omitempty"`
	// Advice is the next thing to try, and Command may help with it.
	Advice  string `json:"advice,omitempty"`
	Command string `json:"command,omitempty"`
}

// A Node is an object, with those that it owns or relies on.
type Node struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Health    Health `json:"health,omitempty"`
	Summary   string `json:"summary,omitempty"`
	// Canary is true of a canary's pod, and of a workload that has no others.
	Canary   bool    `json:"canary,omitempty"`
	Children []*Node `json:"children,omitempty"`

	// resource is set for Berth's kinds, and pod for pods.
	resource cluster.Object
	pod      *corev1.Pod
	// reason and message are the resource's own explanation of its Health.
	reason, message string
}

func (n *Node) String() string { return n.Kind + " " + n.Name }

// find returns the first node below n that matches, or nil.
func (n *Node) find(matches func(*Node) bool) *Node {
	for _, child := range n.Children {
		if matches(child) {
			return child
		} else if found := child.find(matches); found != nil {
			return found
		}
	}
	return nil
}

var colours = map[Health]terminal.Colour{Ready: terminal.Green, Progressing: terminal.Yellow, Failing: terminal.Red, Stopped: terminal.Faint}

// Print writes the report for a person, with the cause first.
func (r *Report) Print(w terminal.Writer) {
	health := cmp.Or(r.Resource.Health, "Present")
	w.Join(w.Paint(terminal.Bold, r.Resource.String()+": "), w.Paint(colours[health], string(health)))
	field := func(name string, colour terminal.Colour, lines ...string) {
		for _, text := range lines {
			for line := range strings.Lines(text) {
				w.Join(w.Paint(terminal.Bold, name), strings.Repeat(" ", 8-len(name)), w.Paint(colour, strings.TrimRight(line, "\r\n")))
				name = ""
			}
		}
	}
	if c := r.Cause; c != nil {
		field("Cause:", colours[health], c.Reason+", in "+c.Object, c.Message)
		field("Events:", terminal.Plain, c.Events...)
		if len(c.Log) > 0 {
			field("Log:", terminal.Faint, "of container "+c.Container)
			field("", terminal.Plain, c.Log...)
		}
		field("Next:", terminal.Plain, c.Advice, c.Command)
	}
	field("URL:", terminal.Plain, r.URL)
	field("Note:", terminal.Plain, r.Notes...)
	w.Join()
	r.Resource.print(w, "", "")
}

func (n *Node) print(w terminal.Writer, branch, indent string) {
	state := ""
	if n.Health != "" {
		state = "  " + w.Paint(colours[n.Health], string(n.Health))
	}
	name := n.String()
	if n.Canary {
		name += " (canary)"
	}
	w.Join(branch, w.Paint(terminal.Plain, name), state, "  ", w.Paint(terminal.Faint, terminal.OneLine(n.Summary)))
	for i, child := range n.Children {
		if i < len(n.Children)-1 {
			child.print(w, indent+"├─ ", indent+"│  ")
		} else {
			child.print(w, indent+"└─ ", indent+"   ")
		}
	}
}

// A List is many resources, each without its tree.
type List struct {
	Items []*Node `json:"items"`
}

// Overview sums up each resource from its own status.
func Overview(resources []cluster.Object) List {
	list := List{Items: []*Node{}}
	for _, obj := range resources {
		n := resourceNode(obj)
		if n.message != "" {
			n.Summary = n.reason + ": " + n.message
		}
		list.Items = append(list.Items, n)
	}
	return list
}

// Print writes a table.
func (l List) Print(w terminal.Writer, withNamespaces bool) {
	rows := [][]string{{"NAMESPACE", "NAME", "STATUS", "DETAIL"}}
	for _, n := range l.Items {
		rows = append(rows, []string{n.Namespace, cluster.KindOf(n.resource).Ref(n.Name), string(n.Health), n.Summary})
	}
	for i := 0; i < len(rows) && !withNamespaces; i++ {
		rows[i] = rows[i][1:]
	}
	w.Table(rows)
}
