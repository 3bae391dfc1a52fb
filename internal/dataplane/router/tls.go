package router

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// certificateTime is how long a renewed certificate may go unnoticed.
const certificateTime = time.Minute

// NewTLSConfig serves tls.crt and tls.key from dir, and follows their renewal.
func NewTLSConfig(dir string, clock clock.PassiveClock) (*tls.Config, error) {
	load := func() (tls.Certificate, error) {
		return tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	}
	current, err := load()
	if err != nil {
		return nil, fmt.Errorf("reading the certificate: %w", err)
	}
	var mu sync.Mutex
	read := clock.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if clock.Since(read) > certificateTime {
			// Files that are being replaced may not fit together, and the old pair is still good.
			if renewed, err := load(); err == nil {
				current, read = renewed, clock.Now()
			}
		}
		return new(current), nil
	}}, nil
}
