package stack

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// InstallLLMManager installs the chart, and waits until the API server can call its webhooks.
func (s *Stack) InstallLLMManager(ctx context.Context) error {
	if err := s.InstallComponent(ctx, LLMRelease); err != nil {
		return err
	}
	return s.WaitForLLMWebhooks(ctx)
}

// WaitForLLMWebhooks is WaitForWebhooks for llmisvc-manager.
func (s *Stack) WaitForLLMWebhooks(ctx context.Context) error {
	// The older version is admitted and then converted, so this tries both.
	probe := &v1alpha1.LLMInferenceService{ObjectMeta: metav1.ObjectMeta{Namespace: SupportNamespace, Name: "probe"}}
	probe.Spec.Model.URI = "hf://probe/probe"
	return s.WaitForAdmission(ctx, LLMRelease, probe)
}

// UploadToHub stores a repository of one file where a Hugging Face client will look for it, and
// returns the HF_ENDPOINT. The answers of the Hub's API are plain files below the key root.
func (s *Stack) UploadToHub(ctx context.Context, root, repository, file string, content []byte) (string, error) {
	commit := fmt.Sprintf("%x", sha1.Sum(content))
	type lfs struct {
		OID string `json:"oid"`
	}
	tree, err := json.Marshal([]struct {
		Type string `json:"type"`
		Path string `json:"path"`
		Size int    `json:"size"`
		LFS  lfs    `json:"lfs"`
	}{{"file", file, len(content), lfs{fmt.Sprintf("%x", sha256.Sum256(content))}}})
	for key, content := range map[string][]byte{
		"api/models/" + repository + "/revision/main":  fmt.Appendf(nil, `{"sha": %q}`, commit),
		"api/models/" + repository + "/tree/" + commit: tree,
		repository + "/resolve/" + commit + "/" + file: content,
	} {
		if err == nil {
			err = s.Upload(ctx, root+"/"+key, content)
		}
	}
	return HTTPURL(root), err
}
