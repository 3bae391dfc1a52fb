// Package httpbody reads and copies the bodies of HTTP messages, within one budget of memory.
package httpbody

import "sync"

// DefaultLimit is the largest body that the router and the batcher hold in memory.
const DefaultLimit = 64 << 20

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Buffers lends buffers for copying. It is an httputil.BufferPool.
type Buffers struct{}

// Get returns a buffer.
func (Buffers) Get() []byte { return buffers.Get().(*[bufferSize]byte)[:] }

// Put takes back what Get returned.
func (Buffers) Put(buffer []byte) { buffers.Put((*[bufferSize]byte)(buffer)) }
