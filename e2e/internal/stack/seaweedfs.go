package stack

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const (
	// Bucket holds every key.
	Bucket = "models"
	// S3Endpoint is the host and port at which pods reach the bucket, without TLS.
	S3Endpoint = storeName + "." + SupportNamespace + ":8333"

	storeName = "seaweedfs"
	// The filer is SeaweedFS's plain HTTP view of the same files. It asks for no credentials.
	filerPort = 8888
)

var (
	// S3 is the port behind S3Endpoint.
	S3 = kube.Endpoint{Namespace: SupportNamespace, Service: storeName, PodPort: 8333}

	seaweedFS = ThirdParty{Name: storeName, Public: "docker.io/chrislusf/seaweedfs:4.18", Conda: []string{"seaweedfs=4.18"}}

	//go:embed manifests/seaweedfs.yaml
	seaweedFSManifest string
)

type credentials struct{ AccessKey, SecretKey string }

// S3URI is how a pod with credentials names a key, or a folder of keys.
func S3URI(key string) string { return "s3://" + Bucket + "/" + key }

// HTTPURL is where any pod can read and write a key.
func HTTPURL(key string) string {
	u := url.URL{Scheme: "http", Host: fmt.Sprintf("%s.%s:%d", storeName, SupportNamespace, filerPort), Path: "/buckets/" + Bucket + "/" + key}
	return u.String()
}

// Upload stores content under a key.
func (s *Stack) Upload(ctx context.Context, key string, content []byte) error {
	filer := s.HTTPClient(kube.Endpoint{Namespace: SupportNamespace, Service: storeName, PodPort: filerPort})
	// SeaweedFS listens a moment before it has a volume to write to.
	return poll.Until(ctx, time.Minute, "SeaweedFS to store "+key, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, HTTPURL(key), bytes.NewReader(content))
		if err != nil {
			return err
		}
		response, err := filer.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusCreated {
			return fmt.Errorf("it answered %s: %s", response.Status, answer)
		}
		return err
	})
}

// Objects returns the content of each object in a folder that has at most a hundred.
func (s *Stack) Objects(ctx context.Context, folder string) (objects [][]byte, _ error) {
	filer := s.HTTPClient(kube.Endpoint{Namespace: SupportNamespace, Service: storeName, PodPort: filerPort})
	get := func(key string) ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, HTTPURL(key), nil)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Accept", "application/json") // or a folder is a web page
		response, err := filer.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("SeaweedFS answered %s for %s", response.Status, key)
		}
		return io.ReadAll(response.Body)
	}
	page, err := get(folder + "/")
	var listing struct{ Entries []struct{ FullPath string } }
	if err := cmp.Or(err, json.Unmarshal(page, &listing)); err != nil {
		return nil, err
	}
	for _, entry := range listing.Entries {
		object, err := get(path.Join(folder, path.Base(entry.FullPath)))
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func (s *Stack) installSeaweedFS(ctx context.Context) error {
	image, err := s.LoadThirdParty(ctx, seaweedFS)
	if err != nil {
		return err
	}
	if s.credentials, err = s.storeCredentials(ctx); err != nil {
		return err
	}
	err = s.ApplyManifest(ctx, seaweedFSManifest, struct {
		credentials
		Namespace, Image string
	}{s.credentials, SupportNamespace, image})
	if err != nil {
		return err
	}
	if err := s.WaitForRollout(ctx, SupportNamespace, storeName); err != nil {
		return err
	}
	s.Cluster.Report("SeaweedFS is ready")
	return nil
}

// storeCredentials returns the keys that a running SeaweedFS was started with, or else new ones.
func (s *Stack) storeCredentials(ctx context.Context) (credentials, error) {
	var secret corev1.Secret
	err := s.Get(ctx, client.ObjectKey{Namespace: SupportNamespace, Name: storeName}, &secret)
	if apierrors.IsNotFound(err) {
		return credentials{AccessKey: rand.Text(), SecretKey: rand.Text()}, nil
	}
	return credentials{AccessKey: string(secret.Data["AWS_ACCESS_KEY_ID"]), SecretKey: string(secret.Data["AWS_SECRET_ACCESS_KEY"])}, err
}
