package bundle

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// omitted takes the place of text that could hold a secret or a prompt.
const omitted = "(omitted)"

// Text is kept only where it is known to be harmless, so a field that is added later is omitted until it is listed here.
var (
	// plainField matches the fields whose values are names, times, quantities or words from a fixed list.
	plainField = regexp.MustCompile(`^(apiVersion|kind|name|namespace|uid|type|status|reason|phase|state|image|imageID|key|operator|effect|` +
		`protocol|runtime|version|revision|mountPath|cpu|memory|format|strategy|workload|result|level|ts|logger|msg|stacktrace|controller|error|host|hostnames)$|` +
		`(Name|Policy|Revision|Mode|Version|Time|Timestamp|At|Class|Size|Limit|Port|State|Status|Type|Kind)$`)
	// plainMaps are kept whole, unless they hold objects.
	plainMaps = []string{"labels", "matchLabels", "selector", "nodeSelector", "finalizers", "requests", "limits", "nodeStatus", "modelStatus", "nodeGroups"}
	// modelField matches the fields that have a model's location. Of other URLs only the host is kept, since a path may be a token.
	modelField = regexp.MustCompile(`^(uri|storageUri|sourceModelUri)$`)
	urlField   = regexp.MustCompile(`(?i)(uri|url)$`)
	// dropped are left out whole. A sample is a prompt, and may be written as numbers or as the keys of an object.
	dropped = []string{"samples", "managedFields"}

	// plainReasons are those whose messages are in Kubernetes' or Berth's own words. Others may quote a server's log or answer.
	plainReasons = strings.Fields(`Unschedulable FailedScheduling QuotaExceeded PodRejected FailedCreate FailedMount FailedAttachVolume
		ImagePullFailed ImagePullBackOff ErrImagePull ContainerConfigError ProgressDeadlineExceeded Evicted BackOff Scheduled ScalingReplicaSet
		NoSupportingRuntime RuntimeNotRecognized RuntimeDisabled SecretNotFound CABundleNotFound GatewayNotFound CRDNotInstalled NameTaken
		ConfigNotFound ServiceNotFound WaitingForModelCache WaitingForRevision WaitingForRuntime StorageLimitExceeded InsufficientDisk Starting`)

	flagName   = regexp.MustCompile(`^(--[a-z][a-z0-9_.-]*(=|$)|-[A-Za-z]$)`)
	shortToken = regexp.MustCompile(`^[\w.-]{0,63}$`)

	urlCredentials = regexp.MustCompile(`(://)[^\s"]*@([^\s"@/:]*(?:[/:]\d*(?:[/\s"]|$)|[/\s"]|$))`)
	urlQuery       = regexp.MustCompile(`(://[^\s"?#]*[?#])[^\s"]*`)
	httpPath       = regexp.MustCompile(`(https?://[^\s"/]*/)[^\s"]+`)
	// quotedValue is how the API server and Berth repeat a value that they refuse.
	quotedValue = regexp.MustCompile(`((?:Invalid|Unsupported|Duplicate) value: ).*`)
)

func withoutCredentials(text string) string {
	text = urlCredentials.ReplaceAllString(text, "$1"+omitted+"@$2")
	return urlQuery.ReplaceAllString(text, "$1"+omitted)
}

// scrub removes from a program's own sentence the parts in which it repeats a user's text.
func scrub(text string) string {
	text = httpPath.ReplaceAllString(withoutCredentials(text), "$1"+omitted)
	return quotedValue.ReplaceAllString(text, "$1"+omitted)
}

// redact returns a copy of a JSON object with only the text that is known to be harmless.
func redact(object map[string]any) map[string]any {
	out := make(map[string]any, len(object))
	reason, _ := object["reason"].(string)
	for field, value := range object {
		switch text, _ := value.(string); {
		case slices.Contains(dropped, field):
		case slices.Contains(plainMaps, field) && isFlat(value):
			out[field] = value
		case field == "annotations":
			out[field] = redactAnnotations(value)
		case field == "message" && slices.Contains(plainReasons, reason):
			out[field] = scrub(text)
		default:
			out[field] = redactValue(field, value)
		}
	}
	return out
}

func isFlat(value any) bool {
	members, _ := value.([]any)
	if object, is := value.(map[string]any); is {
		members = slices.Collect(maps.Values(object))
	}
	return !slices.ContainsFunc(members, func(member any) bool {
		_, isObject := member.(map[string]any)
		return isObject
	})
}

func redactValue(field string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return redact(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = redactValue(field, item)
		}
		return items
	case string:
		return redactText(field, value)
	}
	return value
}

func redactText(field, text string) string {
	switch flag := flagName.FindString(text); {
	case text == "" || plainField.MatchString(field):
		return scrub(text)
	case modelField.MatchString(field):
		return withoutCredentials(text)
	case urlField.MatchString(field) && strings.Contains(text, "://"):
		return scrub(text)
	case field != "args" && field != "command":
		return omitted
	case flag == text:
		return flag
	default:
		return flag + omitted
	}
}

// redactAnnotations keeps the values of KServe's and Berth's own annotations, where they are one word.
func redactAnnotations(value any) map[string]string {
	annotations, _ := value.(map[string]any)
	out := make(map[string]string, len(annotations))
	for key, value := range annotations {
		out[key] = omitted
		if text, _ := value.(string); strings.Contains(key, "kserve.io/") && shortToken.MatchString(text) {
			out[key] = text
		}
	}
	return out
}

// redactLog keeps the lines of one of Berth's programs that tell of the program. It leaves out the
// gateway's records of who called, and debug lines, which repeat the messages of Events.
func redactLog(log string) []byte {
	var out []byte
	for line := range strings.Lines(log) {
		var entry map[string]any
		switch err := json.Unmarshal([]byte(line), &entry); {
		case err != nil && !strings.HasPrefix(line, "{"): // Go's runtime writes plain text, such as the stack of a panic.
			out = append(out, scrub(line)...)
		case err == nil && entry["level"] != "debug" && entry["msg"] != "usage" && entry["msg"] != nil:
			text, _ := json.Marshal(redact(entry)) // It came from JSON.
			out = append(append(out, text...), '\n')
		}
	}
	return out
}
