package activator

import "github.com/berth-serving/berth/internal/dataplane/fairshare"

const (
	// connectionCost is the memory of a connection whose caller is in the middle of the largest header.
	connectionCost = 64 << 10
	// requestCost is that of passing a request on: two buffers for copying, and a connection to the pod.
	requestCost = 80 << 10
	// headerCost is what a header takes beside its text, in the request and in the copy for the pod.
	headerCost = 128
)

// budgets are what the Services of one replica share.
type budgets struct {
	// held counts requests that wait. The other two count bytes.
	held, connections, requests *fairshare.Budget
}

// newBudgets leaves a quarter of the memory for the caches and the garbage collector.
func newBudgets(o *Options) budgets {
	return budgets{held: fairshare.New(int64(o.MaxHeldTotal)), connections: fairshare.New(o.MemoryLimit / 8 * 3), requests: fairshare.New(o.MemoryLimit / 8 * 3)}
}
