package gateway

import (
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
)

// A recorder writes one line of JSON for each request. It has no text of a prompt or a reply.
type recorder struct {
	log *zap.Logger
	out *zapcore.BufferedWriteSyncer
}

func newRecorder(to io.Writer) *recorder {
	// The wrapper hides a file's Sync, which fails on a pipe.
	out := &zapcore.BufferedWriteSyncer{WS: zapcore.AddSync(struct{ io.Writer }{to}), Size: 64 << 10, FlushInterval: time.Second}
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		TimeKey: "time", MessageKey: "record", EncodeTime: zapcore.RFC3339NanoTimeEncoder, EncodeDuration: zapcore.SecondsDurationEncoder,
	})
	return &recorder{zap.New(zapcore.NewCore(encoder, out, zap.InfoLevel)), out}
}

func (r *recorder) flush() error { return r.out.Sync() }

// record reports a request that has ended. Fault is nil if it succeeded.
func (x *exchange) record(usage berthv1alpha1.Usage, fault *llmapi.Error) {
	took, status, code := time.Since(x.start), http.StatusOK, ""
	if fault != nil {
		status, code = fault.Status, fault.Code
	}
	var model, service string
	if x.model != nil {
		model = x.model.Qualified
	}
	if x.backend != nil {
		service = x.backend.Key.Name
		x.metrics.observe(x, usage, status, took)
		x.backend.Pods.Answers.Add(status, took, usage.Tokens())
	} else {
		x.metrics.refused.WithLabelValues(x.caller.Namespace, code).Inc()
	}
	x.records.log.Info("usage",
		zap.String("namespace", x.caller.Namespace), zap.String("key", x.caller.Name), zap.String("model", model), zap.String("service", service),
		zap.String("path", x.r.URL.Path), zap.Int("status", status), zap.Duration("seconds", took),
		zap.Int64("inputTokens", usage.InputTokens), zap.Int64("outputTokens", usage.OutputTokens), zap.Int64("cachedTokens", usage.CachedTokens),
		zap.Bool("estimated", usage.EstimatedRequests > 0))
}
