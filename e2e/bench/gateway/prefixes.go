package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/berth-serving/berth/e2e/internal/gguf"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const (
	llamaServers = 4
	// Of the conversations, openChats are under way at a time, and busyChats of those wait for a reply.
	chats, openChats, busyChats = 40, 16, 6
)

// newChats returns conversations of 2 to 12 turns in four applications. The model has a token for
// each byte, so the texts are short for their number of tokens.
func newChats(seed uint64) (all [][]string) {
	w := newWriter(seed)
	systems := []string{w.text(400, 0.5), w.text(400, 0.5), w.text(400, 0.5), w.text(400, 0.5)}
	for range chats {
		texts := []string{systems[w.IntN(len(systems))], w.text(50, 0.6)}
		for range 1 + w.IntN(11) {
			texts = append(texts, w.text(120, 0.6), w.text(50, 0.6))
		}
		all = append(all, texts)
	}
	return all
}

func (b *bench) prefixes(ctx context.Context) error {
	r, err := b.needRig(ctx)
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.path("model.gguf"), gguf.Reciting("word"), 0o600); err != nil {
		return err
	}
	computed := map[routing][]float64{}
	b.heading("Prompt tokens that %d llama.cpp servers compute for %d conversations", llamaServers, chats)
	for _, way := range []routing{inTurn, pinned, throughGateway} {
		if computed[way], err = b.converse(ctx, way); err != nil {
			return err
		}
		b.note(string(way), "%.0f", sum(computed[way]))
	}
	b.atMost("the gateway's over round robin's", "%.2f", sum(computed[throughGateway])/sum(computed[inTurn]), 0.5)
	return nil
}

// A routing is a way to choose a server. Pinned shows how much of a miss is the engine's own.
type routing string

const (
	inTurn         routing = "round robin"
	pinned         routing = "each conversation kept on one server"
	throughGateway routing = "the gateway"
)

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// converse holds the conversations with new servers, and returns how many prompt tokens each says that it has computed.
func (b *bench) converse(ctx context.Context, way routing) (computed []float64, _ error) {
	r := b.rig
	defer r.stopPrograms()
	servers, err := r.startLlamas(ctx)
	if err != nil {
		return nil, err
	}
	model, targets := "any", servers
	if way == throughGateway {
		if model, err = r.offer(ctx, servers); err != nil {
			return nil, err
		}
		gateway, err := r.startGateway(ctx)
		if err != nil {
			return nil, err
		}
		targets = []string{gateway.address}
	}
	var sent atomic.Int64
	err = takeTurns(ctx, b.seed, func(ctx context.Context, n int, texts []string) error {
		if way != pinned {
			n = int(sent.Add(1))
		}
		_, err := r.call(ctx, targets[n%len(targets)], chatPath, chatBody(model, 1, false, texts...))
		return err
	})
	for i := 0; i < len(servers) && err == nil; i++ {
		var page string
		if page, err = r.call(ctx, servers[i], "/metrics", ""); err == nil {
			_, rest, _ := strings.Cut(page, "\nllamacpp:prompt_tokens_total ")
			computed = append(computed, 0)
			_, err = fmt.Sscan(rest, &computed[i])
		}
	}
	return computed, err
}

// takeTurns sends each turn of each conversation once its last has been answered. Which user speaks next is random.
func takeTurns(ctx context.Context, seed uint64, send func(ctx context.Context, conversation int, texts []string) error) error {
	type conversation struct {
		texts        []string
		number, said int
	}
	var thinking []*conversation
	w, unbegun, answered := newWriter(seed+1), newChats(seed), make(chan *conversation, busyChats)
	calls, ctx := errgroup.WithContext(ctx)
	for busy := 0; ctx.Err() == nil && busy+len(thinking)+len(unbegun) > 0; {
		switch {
		case len(unbegun) > 0 && busy+len(thinking) < openChats:
			thinking, unbegun = append(thinking, &conversation{texts: unbegun[0], number: len(unbegun)}), unbegun[1:]
		case len(thinking) > 0 && busy < busyChats:
			i := w.IntN(len(thinking))
			c := thinking[i]
			thinking, busy, c.said = slices.Delete(thinking, i, i+1), busy+1, c.said+2
			calls.Go(func() error {
				defer func() { answered <- c }()
				return send(ctx, c.number, c.texts[:c.said])
			})
		default:
			busy--
			if c := <-answered; c.said < len(c.texts) {
				thinking = append(thinking, c)
			}
		}
	}
	return calls.Wait()
}

// startLlamas leaves the slots and the prompt cache at llama.cpp's defaults.
func (r *rig) startLlamas(ctx context.Context) ([]string, error) {
	program, err := r.conda(ctx, stack.LlamaCpp, "llama-server")
	if err != nil {
		return nil, err
	}
	addresses, err := podAddresses(llamaServers)
	for i := 0; i < len(addresses) && err == nil; i++ {
		host, port, _ := net.SplitHostPort(addresses[i]) // It has both.
		_, err = r.launch(ctx, addresses[i], []string{"MKL_NUM_THREADS=1"}, program, "--host", host, "--port", port, "--model", r.path("model.gguf"),
			"--override-kv", "llama.context_length=int:16384", "--chat-template", "chatml", "--threads", "1", "--metrics")
		if err == nil {
			err = r.await(ctx, addresses[i], "/health", "")
		}
	}
	return addresses, err
}
