package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// thinkTime is how long the model and the sink take, so that bodies pile up in front of them.
const thinkTime = 200 * time.Millisecond

// A load is a number of callers that each send one request, all at once.
type load struct {
	callers int
	// size is that of a request, and row that of one of its instances.
	size, row int
	// chunked hides the size until the body has ended.
	chunked bool
}

func (l load) String() string {
	text := fmt.Sprintf("%d × %d MiB", l.callers, l.size/mib)
	if l.chunked {
		text += ", chunked"
	}
	if l.row < 10 {
		text += fmt.Sprintf(", %d-byte rows", l.row)
	}
	return text
}

func (l load) body() []byte {
	row := []byte("1,")
	if l.row > len(row) {
		noise := make([]byte, l.row)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
		row = fmt.Appendf(nil, `"%s",`, base64.StdEncoding.EncodeToString(noise)[:l.row-3])
	}
	rows := bytes.Repeat(row, l.size/l.row)
	return slices.Concat([]byte(`{"instances":[`), rows[:len(rows)-1], []byte("]}"))
}

func (l load) run(ctx context.Context, url string) (served, refused int64, err error) {
	var ok, busy atomic.Int64
	var callers errgroup.Group
	body := l.body()
	for range l.callers {
		callers.Go(func() error {
			status, length, err := l.post(ctx, url, body)
			switch {
			case err != nil:
				return err
			case status == http.StatusServiceUnavailable:
				busy.Add(1)
			case status == http.StatusOK && length >= int64(len(body)):
				ok.Add(1)
			default:
				return fmt.Errorf("the answer was %d, with %d bytes", status, length)
			}
			return nil
		})
	}
	err = callers.Wait()
	return ok.Load(), busy.Load(), err
}

func (l load) post(ctx context.Context, url string, body []byte) (status int, length int64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, 0, err
	}
	if l.chunked {
		req.ContentLength = -1
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	length, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, length, err
}

// echo is a model that predicts its input, so that a reply is as large as its request.
func echo(w http.ResponseWriter, r *http.Request) {
	body := make([]byte, max(r.ContentLength, 0))
	if _, err := io.ReadFull(r.Body, body); err != nil || len(body) == 0 {
		http.Error(w, "the request must have a length", http.StatusBadRequest)
		return
	}
	time.Sleep(thinkTime)
	const opening = `{"predictions":`
	_, rows, _ := bytes.Cut(body, []byte(":"))
	w.Header().Set("Content-Length", fmt.Sprint(len(opening)+len(rows)))
	_, _ = io.WriteString(w, opening) // The caller reports a reply that broke off.
	_, _ = w.Write(rows)
}

// discardSink is an HTTP sink, and an S3 store that takes any object.
func discardSink(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(thinkTime)
}
