package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/operator/settings"
)

func TestLocalModel(t *testing.T) {
	got, faults := settings.Parse(installation, map[string]string{"localModel": `{"jobNamespace": "", "fsGroup": " 0", "jobTTLSecondsAfterFinished": null}`})
	assert.Empty(t, faults)
	assert.Equal(t, settings.LocalModel{JobNamespace: "kserve-localmodel-jobs", FSGroup: "0", JobTTL: "3600", CheckPeriod: "60", MaxDownloadingNodes: "10"}, got.LocalModel)

	_, faults = settings.Parse(installation, map[string]string{"localModel": `{"jobNamespace": "a/b", "maxDownloadingNodes": -1}`})
	assert.ErrorContains(t, faults["localModel"], "localModel.jobNamespace")
	assert.ErrorContains(t, faults["localModel"], "localModel.maxDownloadingNodes")
}
