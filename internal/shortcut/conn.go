package shortcut

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	maxHeader = 1 << 20
	// justUsed is too short for a server to have timed a connection out.
	justUsed = 10 * time.Millisecond
)

// A conn carries one request at a time.
type conn struct {
	net.Conn
	pool      *pool
	idleSince time.Time
	// budget bounds the header of a reply.
	budget io.LimitedReader
	reader *bufio.Reader
	writer *bufio.Writer
}

func newConn(socket net.Conn, p *pool) *conn {
	c := &conn{Conn: socket, pool: p, budget: io.LimitedReader{R: socket}}
	// Hiding ReadFrom keeps the header and the body in one write.
	c.reader, c.writer = bufio.NewReader(&c.budget), bufio.NewWriter(struct{ io.Writer }{socket})
	return c
}

// isQuiet reports whether the server has neither closed an idle connection nor written to it.
func (c *conn) isQuiet() (quiet bool) {
	socket, ok := c.Conn.(syscall.Conn)
	if !ok || time.Since(c.idleSince) < justUsed {
		return true
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // Go's sockets do not block.
		quiet = errors.Is(err, syscall.EAGAIN)
	}) == nil && quiet
}

// answered reports whether any byte of the last reply arrived.
func (c *conn) answered() bool { return c.budget.N < maxHeader }

func (c *conn) roundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	detach := context.AfterFunc(ctx, func() { c.Close() })
	resp, err := c.exchange(req)
	if err != nil {
		detach()
		c.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	c.budget.N = math.MaxInt64
	b := &body{source: resp.Body, conn: c, ctx: ctx, detach: detach, reusable: !resp.Close && !req.Close}
	if resp.Body == http.NoBody {
		b.finish(true)
	} else {
		resp.Body = b
	}
	return resp, nil
}

func (c *conn) exchange(req *http.Request) (*http.Response, error) {
	c.budget.N = maxHeader
	if err := cmp.Or(req.Write(c.writer), c.writer.Flush()); err != nil {
		return nil, err
	}
	// No reply is there yet. If other requests go first it may be, which saves a read and a wake-up.
	runtime.Gosched()
	for {
		resp, err := http.ReadResponse(c.reader, req)
		if err != nil || resp.StatusCode >= http.StatusOK {
			return resp, err
		}
	}
}

// A body gives its connection back once it has been read to the end.
type body struct {
	source   io.Reader
	conn     *conn
	ctx      context.Context
	detach   func() bool
	reusable bool
	finished atomic.Bool
	// err ended the reading. From then on the connection may be another request's.
	err error
}

func (b *body) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.source.Read(p); errors.Is(b.err, io.EOF) {
		b.finish(true)
	} else if b.err != nil {
		b.err = cmp.Or(context.Cause(b.ctx), b.err)
		b.finish(false)
	}
	return n, b.err
}

// Close does not wait for the rest of the body, which may never end.
func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(whole bool) {
	if b.finished.Swap(true) {
		return
	}
	if b.detach() && whole && b.reusable && b.conn.reader.Buffered() == 0 {
		b.conn.pool.put(b.conn)
	} else {
		b.conn.Close()
	}
}
