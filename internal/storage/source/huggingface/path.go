package huggingface

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const (
	maxSuggestions = 3
	// minLikeness lets a shared extension, such as ".bin", count.
	minLikeness = 4
)

// ggufPart is how llama.cpp names the parts of a split model. They may be encrypted.
var ggufPart = regexp.MustCompile(`^(.*-)\d{5}(-of-(\d{5})\.gguf(?i:\.jwe)?)$`)

// narrow reduces a repository's listing to the file or folder at wanted.
func narrow(all source.Listing, wanted string) (source.Listing, error) {
	byPath := map[string]transfer.Object{}
	listing := source.Listing{Revision: all.Revision, Repository: true}
	for _, o := range all.Objects {
		byPath[o.Path] = o
		if err := listing.AddUnder(wanted+"/", o); err != nil {
			return source.Listing{}, err
		}
	}
	if len(listing.Objects) > 0 {
		return listing, nil
	}
	if _, found := byPath[wanted]; !found {
		return source.Listing{}, fault.New(fault.NotFound, "the repository has no file or folder %.200q; %s", wanted, advice(all.Objects, wanted))
	}
	listing.Single = true
	for _, name := range partsOf(wanted) {
		o, found := byPath[name]
		if !found {
			return source.Listing{}, fault.New(fault.NotFound, "the model is split, and the repository lacks its part %.200q; choose another file or revision", name)
		}
		o.Path = path.Base(name)
		listing.Objects = append(listing.Objects, o)
	}
	return listing, nil
}

// partsOf returns name, and the other parts if it is one of a split model.
func partsOf(name string) []string {
	names := []string{name}
	if m := ggufPart.FindStringSubmatch(name); m != nil {
		count, _ := strconv.Atoi(m[3]) // It is five digits.
		for i := range count {
			if part := fmt.Sprintf("%s%05d%s", m[1], i+1, m[2]); part != name {
				names = append(names, part)
			}
		}
	}
	return names
}

// advice names the files and folders that are most like wanted.
func advice(objects []transfer.Object, wanted string) string {
	scores := map[string]int{}
	for _, o := range objects {
		for name := o.Path; name != "." && name != "/"; name = path.Dir(name) {
			if score := likeness(path.Base(name), path.Base(wanted)); score >= min(minLikeness, len(path.Base(wanted))) {
				scores[name] = score
			}
		}
	}
	if len(scores) == 0 {
		return "check the path and the revision"
	}
	names := slices.SortedFunc(maps.Keys(scores), func(a, b string) int {
		return cmp.Or(scores[b]-scores[a], len(a)-len(b), strings.Compare(a, b))
	})
	names = names[:min(len(names), maxSuggestions)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%.200q", name)
	}
	return "the nearest names are " + strings.Join(names, ", ")
}

// likeness counts the bytes that two names share at their starts and ends, in any case. That finds a typing
// error, and also the same model in another quantization.
func likeness(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	limit, start, end := min(len(a), len(b)), 0, 0
	for start < limit && a[start] == b[start] {
		start++
	}
	for start+end < limit && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}
