package settings

// StorageInitializer is the key storageInitializer. It describes the container that downloads a model, and how a model is
// read from an image. See docs/model-sources.md.
type StorageInitializer struct {
	Resources
	// Image is the container's image. If empty, it is the chart's `storageInitializer.image`.
	Image string `json:"image"`
	// CABundleConfigMap names a ConfigMap in the manager's namespace, with further authorities that a download trusts unless
	// its source has a bundle of its own.
	CABundleConfigMap string `json:"caBundleConfigMapName"`
	// CABundleMountPath is the folder at which that ConfigMap is mounted.
	CABundleMountPath string `json:"caBundleVolumeMountPath"`
	// EnableModelcar allows `oci://` sources.
	EnableModelcar Switch `json:"enableModelcar"`
	// EnableOCI allows them too. Either switch is enough.
	EnableOCI Switch `json:"enableOciModelSupport"`
	// OCIMode says how an `oci://` source gets into the pod: `modelcar`, `native` or `fetch`. If empty, it is `modelcar`,
	// unless both switches are off.
	OCIMode OCIMode `json:"ociModelMode"`
	// ModelcarCPU is the CPU request and limit of a modelcar, which is the container that holds a model's image.
	ModelcarCPU Text `json:"cpuModelcar"`
	// ModelcarMemory is a modelcar's memory request and limit.
	ModelcarMemory Text `json:"memoryModelcar"`
	// ModelcarUID is the user that a modelcar and the model's server run as.
	ModelcarUID Text `json:"uidModelcar"`
	// OCIMirrors lists the mirrors that are asked for an `oci+fetch://` source before its registry.
	OCIMirrors []OCIMirror `json:"ociMirrors"`
	// OCIPlainHTTP lists the registries that are reached without TLS.
	OCIPlainHTTP []string `json:"ociPlainHttpRegistries"`
}

// OCIMode says how an oci:// source is mounted.
type OCIMode string

// The values of OCIMode.
const (
	OCIModelcar OCIMode = "modelcar"
	OCINative   OCIMode = "native"
	OCIFetch    OCIMode = "fetch"
)

// OCI returns the mode of oci:// sources, which is empty if they are switched off.
func (s StorageInitializer) OCI() OCIMode {
	if s.OCIMode == "" && (s.EnableModelcar || s.EnableOCI) {
		return OCIModelcar
	}
	return s.OCIMode
}

// Modelcar returns the resources of a modelcar's containers.
func (s StorageInitializer) Modelcar() Resources {
	return Resources{s.ModelcarCPU, s.ModelcarCPU, s.ModelcarMemory, s.ModelcarMemory}
}

// Credentials is the key credentials. It says where the credentials for a download are found. The fields under `s3` apply if
// a Secret does not say otherwise. See docs/model-sources.md.
type Credentials struct {
	// StorageSecretName is the Secret in which a service's `storage.key` is looked up.
	StorageSecretName string `json:"storageSpecSecretName"`
	// SecretNameAnnotation is a further annotation that may name a Secret with credentials.
	SecretNameAnnotation string `json:"storageSecretNameAnnotation"`
	GCS                  struct {
		// FileName is the key of a Secret that holds Google's key file.
		FileName string `json:"gcsCredentialFileName"`
	} `json:"gcs"`
	S3 S3 `json:"s3"`
}

// S3 holds the cluster's defaults for S3 sources.
type S3 struct {
	// AccessKeyIDName is the key of a Secret that holds the access key's ID.
	AccessKeyIDName string `json:"s3AccessKeyIDName"`
	// SecretAccessKeyName is the key of a Secret that holds the secret access key.
	SecretAccessKeyName string `json:"s3SecretAccessKeyName"`
	// Endpoint is the store's host and port. If it is empty, the store is AWS.
	Endpoint Text `json:"s3Endpoint"`
	// UseHTTPS is 0 for a store without TLS.
	UseHTTPS Text `json:"s3UseHttps"`
	// Region is the buckets' region.
	Region Text `json:"s3Region"`
	// VerifySSL is 0 to accept any certificate.
	VerifySSL Text `json:"s3VerifySSL"`
	// UseVirtualBucket is true to put the bucket's name in the host, and not in the path.
	UseVirtualBucket Text `json:"s3UseVirtualBucket"`
	// UseAccelerate is true to use Transfer Acceleration.
	UseAccelerate Text `json:"s3UseAccelerate"`
	// Anonymous is true to send unsigned requests.
	Anonymous Text `json:"s3UseAnonymousCredential"`
	// CABundleConfigMap names a ConfigMap in the service's namespace, with authorities to trust.
	CABundleConfigMap Text `json:"s3CABundleConfigMap"`
	// CABundle is the path of the file with those authorities, inside the container.
	CABundle Text `json:"s3CABundle"`
}
