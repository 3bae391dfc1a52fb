package limits

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// leaseTime is how long a running request counts unless its replica renews it, so that a lost replica's requests go.
	leaseTime = 30 * time.Second
	// storeTimeout bounds each call, since a request waits for it.
	storeTimeout = 500 * time.Millisecond
	// keysPerSubject and their order are as in admit.lua.
	keysPerSubject = 7
)

//go:embed admit.lua
var admitSource string

var admitScript = redis.NewScript(admitSource)

// Valkey keeps the counts of all replicas in a Valkey or Redis server. It is safe for concurrent use.
type Valkey struct {
	client *redis.Client
	prefix string

	mu sync.Mutex
	// running has the subjects of each request that this replica has to renew.
	running map[string][]Subject
}

// NewValkey takes a redis:// or rediss:// URL. The names of its keys start with prefix.
func NewValkey(url, prefix string) (*Valkey, error) {
	opts, err := redis.ParseURL(strings.TrimSpace(url))
	if err != nil { // Its text may have the password.
		return nil, errors.New("the store's URL must be redis://[user:password@]host:port[/database], or rediss:// for TLS")
	}
	// A second try could count a request twice.
	opts.MaxRetries, opts.DialerRetries, opts.ContextTimeoutEnabled = -1, 1, true
	return &Valkey{client: redis.NewClient(opts), prefix: prefix, running: map[string][]Subject{}}, nil
}

func (v *Valkey) keys(a Account, p Period) [keysPerSubject]string {
	stem := v.prefix + ":" + a.Namespace + ":" + a.Key + ":"
	key := func(kind string, window int64) string { return stem + kind + strconv.FormatInt(window, 10) }
	return [...]string{
		key("month", p.Month), key("day", p.Day), key("tokens", p.Minute-1), key("tokens", p.Minute),
		key("requests", p.Minute-1), key("requests", p.Minute), stem + "running",
	}
}

// admit counts the named request unless a limit refuses it.
func (v *Valkey) admit(ctx context.Context, request string, subjects []Subject, now time.Time) (Verdict, error) {
	var keys []string
	args := []any{now.UnixMilli(), lastWeight(now), request, now.Add(leaseTime).UnixMilli()}
	for _, s := range subjects {
		own := v.keys(s.Account, PeriodOf(now))
		keys = append(keys, own[:]...)
		for _, limit := range s.Bounds {
			args = append(args, limit)
		}
		args = append(args, s.Month, s.Day)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := admitScript.Run(ctx, v.client, keys, args...).Int64Slice()
	if err != nil {
		return Verdict{}, err
	}
	var used []counts
	for c := range slices.Chunk(stored, keysPerSubject) {
		used = append(used, counts{c[0], c[1], window{c[2], c[3]}, window{c[4], c[5]}, c[6]})
	}
	verdict := judge(subjects, used, now)
	if verdict.Refusal == nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.running[request] = subjects
	}
	return verdict, nil
}

// end charges a request's tokens.
func (v *Valkey) end(ctx context.Context, request string, subjects []Subject, tokens int64, now time.Time) error {
	const day = 24 * time.Hour
	v.forget(request)
	return v.send(ctx, func(p redis.Pipeliner) {
		for _, s := range subjects {
			keys := v.keys(s.Account, PeriodOf(now))
			for key, life := range map[string]time.Duration{keys[0]: 32 * day, keys[1]: 2 * day, keys[3]: 3 * time.Minute} {
				p.IncrBy(ctx, key, tokens)
				p.Expire(ctx, key, life)
			}
			p.ZRem(ctx, keys[6], request)
		}
	})
}

func (v *Valkey) forget(request string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.running, request)
}

// renew keeps this replica's running requests counted. It also shows whether the server answers.
func (v *Valkey) renew(ctx context.Context, now time.Time) error {
	v.mu.Lock()
	running := maps.Clone(v.running)
	v.mu.Unlock()
	return v.send(ctx, func(p redis.Pipeliner) {
		p.Ping(ctx)
		for request, subjects := range running {
			for _, s := range subjects {
				key := v.keys(s.Account, Period{})[6]
				p.ZAddXX(ctx, key, redis.Z{Score: float64(now.Add(leaseTime).UnixMilli()), Member: request})
				p.Expire(ctx, key, 3*time.Minute)
			}
		}
	})
}

func (v *Valkey) send(ctx context.Context, fill func(redis.Pipeliner)) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	p := v.client.Pipeline()
	fill(p)
	_, err := p.Exec(ctx)
	return err
}
