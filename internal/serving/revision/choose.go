package revision

import (
	"strings"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// A Choice is the revision to run.
type Choice struct {
	Revision
	// Waiting is the newer revision, if one is held back.
	Waiting *Desired
}

// Choose decides between d and the running revision, which is nil for a new workload. Broken is true
// if no pod serves and one has a fault, so that a restart loses nothing.
func (d *Desired) Choose(running *Revision, broken bool) Choice {
	next := Choice{Revision: d.Revision}
	if running == nil {
		return next
	}
	next.Number = max(d.Number, running.Number+1)
	if !d.hasShapeOf(running) {
		return next
	}
	kept := Choice{Revision: Revision{Templates: running.Templates, Hashes: d.Hashes, Edit: d.Edit, Number: running.Number, Facts: d.Facts}}
	if !running.IsInherited() {
		if same := d.sameTemplates(running); same != nil {
			kept.Templates = same
			return kept
		}
	}
	if d.replaces(running, broken) {
		return next
	}
	// The old hashes stay, so that the change still counts once nothing holds it back.
	if was := running.Hashes; !running.IsInherited() {
		kept.Hashes.Runtime, kept.Hashes.Credentials = older(was.Runtime, d.Hashes.Runtime), older(was.Credentials, d.Hashes.Credentials)
	}
	if loader := d.Policy.Loader; loader != "" && podspec.Container(running.Main().Spec.InitContainers, loader) == nil {
		kept.Hashes.Owner = d.stampedOwner
	}
	kept.Waiting = d
	return kept
}

func (d *Desired) hasShapeOf(running *Revision) bool {
	label := d.Policy.ShapeLabel
	return len(d.Templates) == len(running.Templates) && d.Main().Labels[label] == running.Main().Labels[label]
}

// sameTemplates returns the running templates if they differ from d's in inert keys at most, and otherwise nil.
func (d *Desired) sameTemplates(running *Revision) (same []Template) {
	for i, was := range running.Templates {
		switch fresh := d.Templates[i]; {
		case was.ID == fresh.ID:
			// The fresh template is the better copy, since one read from a workload has the API server's defaults.
			was.Pod = d.Policy.withInertOf(fresh.Pod, was.Pod)
		case digest.Bytes(d.Policy.marshal(was.Pod)) != fresh.ID:
			return nil
		}
		same = append(same, was)
	}
	return same
}

// replaces reports whether the running templates give way to d's, which differ.
func (d *Desired) replaces(running *Revision, broken bool) bool {
	p, was := d.Policy, running.Hashes
	switch {
	case p.Replace || (changed(was.Owner, d.Hashes.Owner) && !d.HasOwner(was.Owner)):
		return true
	case p.Incomplete:
		return false
	case running.IsInherited():
		// KServe's runtimes and presets are swapped for Berth's at some point, so those do not count.
		return p.Automatic && !p.Pinned
	}
	return broken || changed(was.Credentials, d.Hashes.Credentials) || (!p.Pinned && (changed(was.Runtime, d.Hashes.Runtime) || p.Automatic || p.Stateless))
}

// changed reports whether two hashes are of one version, and differ.
func changed(was, now string) bool {
	version, _, _ := strings.Cut(now, ":")
	return was != now && strings.HasPrefix(was, version+":")
}

func older(was, now string) string {
	if changed(was, now) {
		return was
	}
	return now
}
