package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/net/netutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/drain"
)

const (
	// connectionCost is the memory of a connection whose caller is in the middle of the largest header.
	connectionCost = 48 << 10
	maxHeader      = 32 << 10
	// flushTimeout bounds one write of the reports.
	flushTimeout = 20 * time.Second
	// lastFlushTime is how long a stopping replica waits for the API server with its last usage.
	lastFlushTime = 5 * time.Minute
)

// serve takes requests until ctx has ended and they are answered.
func (g *gateway) serve(ctx context.Context, reports client.Reader) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer g.flushLast(context.WithoutCancel(ctx))
	defer tasks.Wait()
	defer stop()

	peers, err := g.Listen("tcp", net.JoinHostPort(g.Address, strconv.Itoa(g.PeerPort)))
	if err != nil {
		return fmt.Errorf("opening --peer-port: %w", err)
	}
	peerServer := &http.Server{Handler: g.peerHandler(), ReadTimeout: time.Minute, IdleTimeout: time.Hour}
	defer peerServer.Close()
	local, err := g.Listen("tcp", g.TotalsAddr)
	if err != nil {
		return errors.Join(err, peers.Close())
	}
	totalsServer := report.TotalsServer(g.answerTotals)
	defer totalsServer.Close()
	tasks.Go(func() { _ = totalsServer.Serve(local) }) // It ends when it is closed.
	listener, err := g.listen(background, &tasks)
	if err != nil {
		return errors.Join(err, peers.Close())
	}
	g.catalog.Refresh()
	tasks.Go(func() { _ = peerServer.Serve(peerListener{peers, g.catalog}) }) // It ends when it is closed.
	tasks.Go(func() { g.followModels(background) })
	tasks.Go(func() { g.tellPeers(background) })
	tasks.Go(func() { g.limiter.Run(background) })
	tasks.Go(func() { wait.UntilWithContext(background, g.tokens.refreshKeys, 10*time.Minute) })
	tasks.Go(func() {
		wait.UntilWithContext(background, func(ctx context.Context) { _ = g.flush(ctx) }, g.ReportInterval) // It logs a failure.
	})
	tasks.Go(func() {
		wait.UntilWithContext(background, func(ctx context.Context) { g.expire(ctx, reports) }, time.Hour)
	})

	drainer := drain.New(g.DrainPeriod)
	g.ready.Store(true)
	return drainer.Serve(ctx, &http.Server{
		Handler: drainer.Track(g), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(g.log), slog.LevelDebug),
	}, listener)
}

func (g *gateway) listen(ctx context.Context, tasks *sync.WaitGroup) (net.Listener, error) {
	var certificate *certwatcher.CertWatcher
	var err error
	if g.CertDir != "" {
		if certificate, err = certwatcher.New(filepath.Join(g.CertDir, corev1.TLSCertKey), filepath.Join(g.CertDir, corev1.TLSPrivateKeyKey)); err != nil {
			return nil, fmt.Errorf("reading --cert-dir: %w", err)
		}
	}
	listener, err := g.Listen("tcp", net.JoinHostPort(g.Host, strconv.Itoa(g.Port)))
	if err != nil {
		return nil, fmt.Errorf("opening --port: %w", err)
	}
	if listener = netutil.LimitListener(listener, int(g.MemoryLimit/connectionCost)); certificate == nil {
		return listener, nil
	}
	tasks.Go(func() {
		if err := certificate.Start(ctx); err != nil {
			g.log.Error(err, "A renewed certificate will not be noticed")
		}
	})
	return tls.NewListener(listener, &tls.Config{GetCertificate: certificate.GetCertificate}), nil
}

// followModels keeps the models and their pods' figures up to date.
func (g *gateway) followModels(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for backends := g.catalog.Backends(); ; {
		select {
		case <-ctx.Done():
			return
		case <-g.catalog.Changed():
			g.metrics.forget(g.catalog.Refresh())
			backends = g.catalog.Backends()
		case now := <-ticker.C:
			for _, b := range backends {
				b.Pods.Tick(ctx, now)
			}
		}
	}
}

// flush logs and returns a failure to write the usage.
func (g *gateway) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := g.records.flush(); err != nil {
		g.log.Error(err, "Could not write the records of requests")
	}
	err := g.ledger.Flush(ctx)
	if err != nil {
		g.metrics.failedReports.Inc()
		g.log.Error(err, "Could not write usage, which is kept for the next try")
	}
	return err
}

// flushLast does not wait once its ServiceAccount is gone, as after an uninstall.
func (g *gateway) flushLast(ctx context.Context) {
	if err := wait.PollUntilContextTimeout(ctx, 2*time.Second, lastFlushTime, true, func(ctx context.Context) (bool, error) {
		err := g.flush(ctx)
		if apierrors.IsUnauthorized(err) {
			return false, err
		}
		return err == nil, nil
	}); err != nil {
		g.log.Error(err, "Stopping with usage that was never written")
	}
}

func (g *gateway) expire(ctx context.Context, reports client.Reader) {
	if err := g.ledger.Expire(ctx, reports, time.Now().AddDate(0, 0, -g.ReportDays)); err != nil && ctx.Err() == nil {
		g.log.Error(err, "Could not delete old UsageReports")
	}
}
