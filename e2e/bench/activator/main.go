// Command activator measures what the activator adds to a wake-up and to a warm request. It uses
// the cluster of the end-to-end tests.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

const (
	namespace = "berth-bench-activator"
	// proxied is the Service that leads through the activator, and direct leads to the same pod without it.
	proxied, direct = "m-predictor", "m-predictor-pods"
)

func main() {
	rounds := flag.Int("rounds", 15, "wake-ups, and batches of warm requests")
	flag.Parse()
	err := stack.Measure(func(ctx context.Context, s *stack.Stack) error {
		return (&bench{Stack: s, rounds: max(*rounds, 1)}).run(ctx)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

type bench struct {
	*stack.Stack
	rounds int
	caller stack.Caller
}

func (b *bench) run(ctx context.Context) (err error) {
	trafficgen, err := b.LoadProgram(ctx, stack.Trafficgen)
	if err := errors.Join(err, b.InstallActivator(ctx), b.PrepareNamespace(ctx, namespace)); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, b.Delete(context.WithoutCancel(ctx), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	}()
	service := stack.LetSleep(stack.TrafficgenService(metav1.ObjectMeta{Namespace: namespace, Name: "m"}, trafficgen.String()), 3*time.Second)
	if b.caller, err = b.StartCaller(ctx, namespace, trafficgen.String()); err != nil {
		return err
	}
	if err := b.Create(ctx, service); err != nil {
		return err
	}
	fmt.Printf("%-44s %9s %9s %9s\n", fmt.Sprintf("Milliseconds, over %d rounds", b.rounds), "median", "least", "most")
	err = b.compare("Request to a sleeping model", "its pod, from creation to Ready", func() (time.Duration, time.Duration, error) { return b.wake(ctx, service) })
	if err != nil {
		return err
	}
	return b.compare("Warm request through the activator", "the same, straight to the pod", func() (whole, part time.Duration, err error) {
		if whole, err = b.time(ctx, proxied, 2000); err == nil {
			part, err = b.time(ctx, direct, 2000)
		}
		return whole, part, err
	})
}

// compare prints two times and their difference.
func (b *bench) compare(whole, part string, round func() (whole, part time.Duration, _ error)) error {
	var rows [3][]time.Duration
	for range b.rounds {
		w, p, err := round()
		if err != nil {
			return err
		}
		rows[0], rows[1], rows[2] = append(rows[0], w), append(rows[1], p), append(rows[2], w-p)
	}
	for i, title := range []string{whole, "  " + part, "  added"} {
		slices.Sort(rows[i])
		ms := func(rank int) float64 { return rows[i][rank].Seconds() * 1000 }
		fmt.Printf("%-44s %9.3f %9.3f %9.3f\n", title, ms(b.rounds/2), ms(0), ms(b.rounds-1))
	}
	return nil
}

// time returns the median of requests that one caller sends on one connection.
func (b *bench) time(ctx context.Context, address string, requests int) (time.Duration, error) {
	tally, err := b.caller.Ask(ctx, traffic.SendPath, traffic.Order{Address: address, Each: requests})
	if err == nil && tally.Outcomes["v1"] != requests {
		err = fmt.Errorf("the answers of %s were %v", address, tally.Outcomes)
	}
	return tally.Median, err
}

// wake returns the time of a request to the sleeping service, and that of its pod as a watch shows it.
func (b *bench) wake(ctx context.Context, service *v1beta1.InferenceService) (request, pod time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Patience)
	defer cancel()
	var pods corev1.PodList
	own := []client.ListOption{client.InNamespace(namespace), client.HasLabels{v1beta1.ServiceLabel}}
	err = errors.Join(b.WaitUntilAsleep(ctx, service), poll.Until(ctx, kube.Patience, "the last pod to go", func(ctx context.Context) error {
		if err := b.List(ctx, &pods, own...); err != nil || len(pods.Items) == 0 {
			return err
		}
		return errors.New("it is still there")
	}))
	if err != nil {
		return 0, 0, err
	}
	changes, err := b.Watch(ctx, &pods, append(own, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pods.ResourceVersion}})...)
	if err != nil {
		return 0, 0, err
	}
	defer changes.Stop()
	started := make(chan time.Duration, 1)
	go func() { started <- timeToReady(changes) }()
	if request, err = b.time(ctx, proxied, 1); err != nil {
		return 0, 0, err
	}
	if pod = <-started; pod == 0 {
		err = errors.New("the watch ended before the pod was ready")
	}
	return request, pod, err
}

func timeToReady(changes watch.Interface) time.Duration {
	var created time.Time
	for change := range changes.ResultChan() {
		if change.Type == watch.Added {
			created = time.Now()
		} else if pod, ok := change.Object.(*corev1.Pod); ok && kube.PodReady(*pod) {
			return time.Since(created)
		}
	}
	return 0
}
