package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const (
	// soakSlots is how many services of each kind may exist.
	soakSlots = 25
	// stepPause keeps the edits at a rate that a small machine can follow.
	stepPause = 40 * time.Millisecond
	// killsPerRound fall on the managers in turn. Each round has one kill of the API server too.
	killsPerRound = 6
	// recovery is the time allowed for everything to be right again. Clients back off for up to a minute.
	recovery = 3 * time.Minute
)

var soakKinds = []*kind{inferenceServices, llmServices}

// A soak is a random history of a cluster.
type soak struct {
	*rig
	random *rand.Rand

	edits, failedEdits, managerKills, apiServerKills int
}

// soak has two rounds. The managers are killed only in the first, so that the second can show a leak.
func (b *bench) soak(ctx context.Context, r *rig) error {
	s := &soak{rig: r, random: rand.New(rand.NewPCG(b.seed, 0))}
	if err := r.collectGarbage(ctx); err != nil {
		return err
	}
	var found faults
	var goroutines [2]float64
	for round, kills := range []int{killsPerRound, 0} {
		if err := s.round(ctx, b.soakTime/2, kills); err != nil {
			return err
		}
		if err := s.converge(ctx, &found); err != nil {
			return err
		}
		var err error
		if goroutines[round], err = s.goroutines(ctx); err != nil {
			return err
		}
	}
	for _, k := range soakKinds {
		if err := s.DeleteAllOf(ctx, k.service("", "", shape{}), client.InNamespace(loadNamespace)); err != nil {
			return err
		}
	}
	if err := s.converge(ctx, &found); err != nil {
		return err
	}

	b.heading(fmt.Sprintf("Soak of %s, seed %d", b.soakTime, b.seed), "", "")
	b.note("Edits and deletions", float64(s.edits))
	b.note("Others that met a conflict or an outage", float64(s.failedEdits))
	b.note("Kills of a manager", float64(s.managerKills))
	b.note("Kills of the API server", float64(s.apiServerKills))
	b.limit("Orphans", float64(len(found.orphans)), 0)
	b.limit("Stuck finalizers", float64(len(found.stuck)), 0)
	b.limit("Services with a wrong status or workload", float64(len(found.wrong)), 0)
	b.limit(fmt.Sprintf("Growth of the managers' %.0f goroutines", goroutines[0]), goroutines[1]-goroutines[0], 0)
	return nil
}

// round makes edits for that long, not counting the time that programs take to start.
func (s *soak) round(ctx context.Context, length time.Duration, kills int) error {
	steps := max(int(length/stepPause), 2)
	failures := map[int][]func() error{}
	at := func(step int, fail func() error) { failures[step] = append(failures[step], fail) }
	at(s.random.IntN(steps/2), func() error { s.apiServerKills++; return s.crash(ctx) })
	for i := range kills {
		at(s.random.IntN(steps), func() error { s.managerKills++; return s.managers[soakKinds[i%len(soakKinds)]].restart(ctx) })
	}
	pace := time.NewTicker(stepPause)
	defer pace.Stop()
	for step := 0; step < steps && ctx.Err() == nil; step++ {
		<-pace.C
		switch err := s.edit(ctx); {
		case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			return err
		case err == nil:
			s.edits++
		default:
			s.failedEdits++
		}
		// The work that the edit has caused is under way now.
		for _, fail := range failures[step] {
			if err := fail(); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// edit creates, changes or deletes a service, or deletes a child.
func (s *soak) edit(ctx context.Context) error {
	oneIn := func(n int) bool { return s.random.IntN(n) == 0 }
	k := soakKinds[s.random.IntN(len(soakKinds))]
	name := fmt.Sprintf("%c%d", k.manager[0], s.random.IntN(soakSlots))
	wanted := k.service(loadNamespace, name, shape{model: s.random.IntN(3), second: oneIn(3), broken: oneIn(8), stopped: oneIn(8)})
	if oneIn(2) {
		wanted.SetFinalizers([]string{k.finalizer})
	}
	deletion, child, pick := oneIn(6), oneIn(4), s.random.Int() // All draws come first, so that a seed gives the same steps.

	stored := k.service(loadNamespace, name, shape{})
	switch err := s.Get(ctx, client.ObjectKeyFromObject(stored), stored); {
	case apierrors.IsNotFound(err):
		return s.Create(ctx, wanted)
	case err != nil:
		return err
	case deletion || stored.GetDeletionTimestamp() != nil:
		return s.Delete(ctx, stored)
	case child:
		all, err := s.list(ctx, childKinds[pick%len(childKinds)])
		if err != nil || len(all) == 0 {
			return err
		}
		return s.Delete(ctx, &all[pick/len(childKinds)%len(all)])
	}
	// An edit keeps what admission has recorded.
	annotations := labels.Merge(stored.GetAnnotations(), nil)
	delete(annotations, serving.StopAnnotation)
	wanted.SetAnnotations(labels.Merge(annotations, wanted.GetAnnotations()))
	wanted.SetResourceVersion(stored.GetResourceVersion())
	return s.Update(ctx, wanted)
}

// converge waits for a clean audit, and adds to found what is still wrong at the end.
func (s *soak) converge(ctx context.Context, found *faults) error {
	var last *faults
	err := poll.Until(ctx, recovery, "a clean audit", func(ctx context.Context) error {
		now, err := s.audit(ctx)
		if err == nil {
			last, err = now, now.err()
		}
		return err
	})
	if err == nil || last == nil || ctx.Err() != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, err)
	found.orphans, found.stuck, found.wrong = append(found.orphans, last.orphans...), append(found.stuck, last.stuck...), append(found.wrong, last.wrong...)
	return nil
}

// goroutines counts those of the idle managers, once their watches are back and the count has been steady for a while.
func (s *soak) goroutines(ctx context.Context) (count float64, _ error) {
	const steady = 15 * time.Second
	since := time.Now()
	err := poll.Until(ctx, recovery, "a steady number of goroutines", func(ctx context.Context) error {
		a, errA := s.managers[inferenceServices].metrics(ctx)
		b, errB := s.managers[llmServices].metrics(ctx)
		// A scrape's own goroutines come and go, so only a lasting change counts.
		if now := a.sum("go_goroutines ") + b.sum("go_goroutines "); now < count || now > count+scrapeNoise {
			count, since = now, time.Now()
		}
		if time.Since(since) < steady {
			return cmp.Or(errA, errB, fmt.Errorf("it has only just become %.0f", count))
		}
		return cmp.Or(errA, errB)
	})
	return count, err
}

// scrapeNoise is less than the goroutines of one watch, which are three.
const scrapeNoise = 2
