package judge

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
)

// maxBody is in bytes.
const maxBody = 64 << 10

// Validate checks what the schema cannot. The spec may be nil.
func Validate(spec *serving.RolloutSpec, at *field.Path) (errs field.ErrorList) {
	if spec == nil {
		return nil
	}
	for i, step := range spec.Steps {
		if _, ok := activation.ParseTimeout(step.Wait); !ok && step.Wait != "" {
			errs = append(errs, field.Invalid(at.Child("steps").Index(i).Child("wait"), step.Wait, activation.TimeoutRemedy))
		}
		if i > 0 && step.Percent < spec.Steps[i-1].Percent {
			errs = append(errs, field.Invalid(at.Child("steps").Index(i).Child("percent"), step.Percent, "must not be below that of the step before it"))
		}
	}
	for i, s := range spec.Samples {
		errs = append(errs, validateSample(s, at.Child("samples").Index(i))...)
	}
	names := sets.New[string]()
	for i, q := range spec.Queries {
		at := at.Child("queries").Index(i)
		if names.Has(q.Name) {
			errs = append(errs, field.Duplicate(at.Child("name"), q.Name))
		}
		names.Insert(q.Name)
		errs = append(errs, validateQuery(q, at)...)
	}
	return errs
}

func validateSample(s serving.Sample, at *field.Path) (errs field.ErrorList) {
	if _, err := url.ParseRequestURI(strings.TrimSpace(s.Path)); err != nil || !strings.HasPrefix(strings.TrimSpace(s.Path), "/") {
		errs = append(errs, field.Invalid(at.Child("path"), s.Path, "must be a path such as /v1/chat/completions, with no scheme or host"))
	}
	if s.Body != nil && len(s.Body.Raw) > maxBody {
		errs = append(errs, field.TooLong(at.Child("body"), "", maxBody))
	}
	for i, e := range s.Expect {
		at := at.Child("expect").Index(i)
		if _, err := jsonpointer.New(strings.TrimSpace(e.Field)); err != nil {
			errs = append(errs, field.Invalid(at.Child("field"), e.Field, "must be a JSON pointer such as /choices/0/message/content"))
		}
		if _, err := regexp.Compile(e.Matches); err != nil {
			errs = append(errs, field.Invalid(at.Child("matches"), e.Matches, err.Error()))
		}
		errs = append(errs, validateRange(e.Range, at)...)
	}
	return errs
}

func validateQuery(q serving.QueryCheck, at *field.Path) field.ErrorList {
	errs := validateRange(q.Range, at)
	if q.Range == (serving.Range{}) {
		errs = append(errs, field.Required(at.Child("max"), "give min, max or both"))
	}
	if _, err := (Scope{Label: "namespace"}).Confine(q.Query); err != nil {
		errs = append(errs, field.Invalid(at.Child("query"), q.Query, err.Error()))
	} else if podsAsText.MatchString(q.Query) {
		errs = append(errs, field.Invalid(at.Child("query"), q.Query, "$canary and $stable are regular expressions; write =~ or !~ before them"))
	}
	return errs
}

var podsAsText = regexp.MustCompile(`=\s*["'` + "`" + `]\$(canary|stable)`)

func validateRange(r serving.Range, at *field.Path) field.ErrorList {
	least, noMin := r.Min.Float64()
	if most, noMax := r.Max.Float64(); noMin == nil && noMax == nil && least > most {
		return field.ErrorList{field.Invalid(at.Child("min"), least, "must not exceed max")}
	}
	return nil
}

// Surroundings are what decides whether a rollout's fields have an effect.
type Surroundings struct {
	// HasPercent is true if canaryTrafficPercent is set, and CanTrade if the count is fixed at two or more.
	HasPercent, CanTrade, HasPrometheus bool
	// Unwatched says why no request would pass through Berth, or is empty.
	Unwatched string
}

// Warnings lists the fields that have no effect, or that would hold a canary for ever. The spec may be nil.
func Warnings(spec *serving.RolloutSpec, at *field.Path, s Surroundings) (warnings []string) {
	if spec == nil {
		return nil
	}
	warn := func(when bool, name, text string) {
		if when {
			warnings = append(warnings, fmt.Sprintf("%s %s", at.Child(name), text))
		}
	}
	const noShare = "has no effect without steps or canaryTrafficPercent"
	shared, counted := s.HasPercent || len(spec.Steps) > 0, false
	for _, step := range spec.Steps {
		counted = counted || (step.Requests != nil && *step.Requests > 0)
	}
	warn(!shared && spec.Latency != nil, "latency", noShare)
	warn(!shared && len(spec.Queries) > 0, "queries", noShare)
	warn(!shared && len(spec.Samples) == 0 && spec.TradeReplicas, "tradeReplicas", noShare)
	warn(spec.TradeReplicas && !s.CanTrade, "tradeReplicas", "has no effect on a workload without a fixed count of at least two replicas")
	warn(len(spec.Queries) > 0 && !s.HasPrometheus, "queries", "hold every step until an administrator sets rollout.prometheus.url in the settings")
	warn(s.Unwatched != "" && (counted || spec.Latency != nil), "steps", "wait for requests that Berth does not see, since "+s.Unwatched)
	return warnings
}
