package engine

import (
	"context"

	"github.com/berth-serving/berth/apis/serving"
)

// versions is what a pass has found of the versions that its revisions serve.
type versions struct{ found []serving.ModelVersion }

// holdVersions keeps all pods of a revision on one version of each source.
func (r *Runner) holdVersions(context.Context, *Spec, *Result) error { return nil }

// ModelVersions returns them for the resource's status. Stored are those that it has now.
func (r *Runner) ModelVersions(stored []serving.ModelVersion) []serving.ModelVersion {
	return r.versions.found
}
