//go:build !unix

package downloadjob

// The plugin links this package on Windows too, where it reads no report.
const noLinkOrWait = 0
