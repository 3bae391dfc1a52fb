package revision

// Current returns the revision that a workload runs, with its record as it is, so that it can be
// applied again while a newer one runs elsewhere. It is not found before Berth has applied one.
func Current(running *Running) (r Revision, found bool) {
	r = Revision{key: templateAnnotation, Record: map[string]string{}}
	for _, key := range []string{templateAnnotation, ownerAnnotation, runtimeAnnotation, credentialsAnnotation, InheritedAnnotation} {
		if value := running.Annotations[key]; value != "" {
			r.Record[key] = value
		}
	}
	found = decodeTemplate(r.Record[r.key], &r.Template)
	return r.Labelled(), found
}
