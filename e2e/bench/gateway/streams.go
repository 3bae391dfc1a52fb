package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-serving/berth/e2e/internal/process"
)

const (
	openStreams, streamEngines, streamTokens = 2000, 16, 100
	// opening is how many callers connect at once.
	opening = 100
	// A chunk counts as held back if it has not arrived after this, with nothing sent behind it.
	heldAfter = 5 * time.Second
)

// streams has the engines decode a token only once every caller has the last one, so a chunk that
// the gateway kept until it had more would never arrive.
func (b *bench) streams(ctx context.Context) error {
	r, engine, gateway, model, err := b.gatewayBeforeStandIns(ctx, streamEngines)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	// Each chunk sends nil, and a stream that ends early its error.
	arrived := make(chan error, openStreams*(streamTokens+1))
	var callers errgroup.Group
	callers.SetLimit(opening)
	for _, body := range chatBodies(b.seed, openStreams, model, streamTokens, true) {
		callers.Go(func() error {
			reply, err := r.open(ctx, gateway.address, chatPath, body)
			if err == nil {
				go readChunks(reply, arrived)
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}

	held, began, cpu := 0, time.Now(), process.CPU(gateway.Cmd)
	for token := 0; token < streamTokens && held == 0; token++ {
		if held, err = awaitChunks(arrived); err == nil {
			_, err = r.call(ctx, engine.address, "/step", "{}")
		}
		if err != nil {
			return err
		}
	}
	b.heading("%d open streams of %d tokens", openStreams, streamTokens)
	if held == 0 {
		const chunks = openStreams * streamTokens
		b.note("chunks a second, and CPU for each", "%.0f, %d µs", chunks/time.Since(began).Seconds(), (process.CPU(gateway.Cmd)-cpu).Microseconds()/chunks)
	}
	b.atMost("peak resident memory", "%.0f MiB", float64(process.PeakMemory(gateway.Cmd))/(1<<20), 256)
	b.atMost("chunks held back", "%.0f", float64(held), 0)
	return nil
}

func readChunks(reply io.ReadCloser, arrived chan<- error) {
	defer reply.Close()
	chunks, lines := 0, bufio.NewScanner(reply)
	for last := ""; lines.Scan(); last = lines.Text() {
		if lines.Text() == "" && strings.Contains(last, `"delta"`) {
			chunks++
			arrived <- nil
		}
	}
	if chunks < streamTokens {
		arrived <- errors.Join(fmt.Errorf("a stream ended after %d chunks", chunks), lines.Err())
	}
}

// awaitChunks waits for one of each stream, and returns how many have not come.
func awaitChunks(arrived <-chan error) (missing int, _ error) {
	timeout := time.After(heldAfter)
	for missing = openStreams; missing > 0; missing-- {
		select {
		case err := <-arrived:
			if err != nil {
				return 0, err
			}
		case <-timeout:
			return missing, nil
		}
	}
	return 0, nil
}
