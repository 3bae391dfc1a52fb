package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DevicePrefix starts the annotations with which a service asks for devices through Dynamic Resource Allocation.
const DevicePrefix = "serving.kserve.io/exp-dra-"

const (
	classAnnotation     = DevicePrefix + "device-class"
	countAnnotation     = DevicePrefix + "device-count"
	selectorAnnotation  = DevicePrefix + "cel-selector"
	containerAnnotation = DevicePrefix + "container-name"
)

// Devices are what each of a service's model pods claims.
type Devices struct {
	Class     string
	Count     int64
	Selectors []string
	// Container gets them. The default is each pod's first.
	Container string
}

// DevicesOf reads a service's annotations, and returns nil if they ask for no device.
func DevicesOf(annotations map[string]string) (_ *Devices, errs field.ErrorList) {
	if !slices.ContainsFunc([]string{classAnnotation, countAnnotation, selectorAnnotation, containerAnnotation}, func(key string) bool {
		_, set := annotations[key]
		return set
	}) {
		return nil, nil
	}
	value := func(key string) string { return strings.TrimSpace(annotations[key]) }
	check := func(valid bool, key, remedy string) {
		if _, set := annotations[key]; set && !valid {
			errs = append(errs, field.Invalid(annotationsPath.Key(key), annotations[key], remedy))
		}
	}
	d := &Devices{Class: value(classAnnotation), Container: value(containerAnnotation)}
	for line := range strings.Lines(annotations[selectorAnnotation]) {
		if line = strings.TrimSpace(line); line != "" {
			d.Selectors = append(d.Selectors, line)
		}
	}
	count, err := strconv.ParseInt(cmp.Or(value(countAnnotation), "1"), 10, 32)
	if d.Count = count; d.Class == "" {
		errs = append(errs, field.Required(annotationsPath.Key(classAnnotation), "name the DeviceClass to claim from"))
	} else {
		check(len(validation.IsDNS1123Subdomain(d.Class)) == 0, classAnnotation, "must be the name of a DeviceClass")
	}
	check(err == nil && count >= 1, countAnnotation, "must be a whole number of at least 1")
	check(len(d.Selectors) > 0, selectorAnnotation, "must have a CEL expression on each line, and at least one")
	check(len(validation.IsDNS1123Label(d.Container)) == 0, containerAnnotation, "must be the name of a container")
	return d, errs
}
