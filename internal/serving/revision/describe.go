package revision

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// shownFields is how many changed fields a status names.
const shownFields = 4

// fromPointer turns a JSON pointer into a field's path.
var fromPointer = strings.NewReplacer("/", ".", "~1", "/", "~0", "~")

// Describe returns the title of a Held revision's workload, with the fields that the waiting
// template would change. It names no values, since those may be confidential.
func (r Revision) Describe(title string) string {
	if r.waiting == nil {
		return title
	}
	waiting, _ := json.Marshal(r.waiting)                               // Choose has marshalled it before.
	patch, _ := jsonpatch.CreatePatch([]byte(r.Record[r.key]), waiting) // Both are JSON objects.
	var fields []string
	for _, op := range patch {
		fields = append(fields, fromPointer.Replace(strings.TrimPrefix(op.Path, "/")))
	}
	slices.Sort(fields)
	if fields = slices.Compact(fields); len(fields) > shownFields {
		fields = append(fields[:shownFields], fmt.Sprint(len(fields)-shownFields, " more"))
	}
	return fmt.Sprintf("%s (it changes %s)", title, strings.Join(fields, ", "))
}
