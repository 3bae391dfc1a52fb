package settings

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// LocalModel is the key localModel. It applies to the caches of models on the nodes. See docs/localmodel.md.
type LocalModel struct {
	// Enabled lets services use caches. Caches download either way.
	Enabled Switch `json:"enabled"`
	// JobNamespace holds the downloads of cluster caches, and their credentials. The chart creates the default one.
	JobNamespace string `json:"jobNamespace"`
	// FSGroup is the `fsGroup` of the Jobs that download.
	FSGroup Text `json:"fsGroup"`
	// JobTTL is how many seconds a Job stays after it has ended, but at least 60.
	JobTTL Text `json:"jobTTLSecondsAfterFinished"`
	// CheckPeriod is the number of seconds between two checks of every copy. The spelling is KServe's.
	CheckPeriod Text `json:"reconcilationFrequencyInSecs"`
	// DisableVolumeManagement leaves the claims that services mount to you.
	DisableVolumeManagement Switch `json:"disableVolumeManagement"`
	// MaxDownloadingNodes is how many nodes may download at once, and 0 sets no limit. It is Berth's own.
	MaxDownloadingNodes Text `json:"maxDownloadingNodes"`
}

func defaultLocalModel() LocalModel {
	return LocalModel{JobNamespace: "kserve-localmodel-jobs", FSGroup: "1000", JobTTL: "3600", CheckPeriod: "60", MaxDownloadingNodes: "10"}
}

// complete leaves the Count of each Text set.
func (l *LocalModel) complete(defaults *Settings, at *field.Path) (errs field.ErrorList) {
	l.JobNamespace = cmp.Or(l.JobNamespace, defaults.LocalModel.JobNamespace)
	if len(validation.IsDNS1123Label(l.JobNamespace)) > 0 {
		errs = append(errs, field.Invalid(at.Child("jobNamespace"), l.JobNamespace, "must be the name of a namespace"))
	}
	count := func(name string, value *Text, fallback Text) {
		if *value = cmp.Or(*value, fallback); value.Count() == nil {
			errs = append(errs, field.Invalid(at.Child(name), *value, "must be a whole number from 0 up"))
		}
	}
	count("fsGroup", &l.FSGroup, defaults.LocalModel.FSGroup)
	count("jobTTLSecondsAfterFinished", &l.JobTTL, defaults.LocalModel.JobTTL)
	count("reconcilationFrequencyInSecs", &l.CheckPeriod, defaults.LocalModel.CheckPeriod)
	count("maxDownloadingNodes", &l.MaxDownloadingNodes, defaults.LocalModel.MaxDownloadingNodes)
	return errs
}
