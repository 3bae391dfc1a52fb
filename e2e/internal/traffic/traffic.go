// Package traffic is the protocol of the program trafficgen, which is both a model server and a caller inside the cluster.
package traffic

import "time"

// The variables that trafficgen reads.
const (
	// NameVariable is what it answers to any request.
	NameVariable = "NAME"
	// FaultVariable, if set, makes it exit with that message.
	FaultVariable = "FAULT"
	// StatusVariable, if set, is the status of its answers.
	StatusVariable = "STATUS"
	// DelayVariable, if set, is how long its answers take.
	DelayVariable = "DELAY"
)

// The ports of trafficgen.
const (
	HTTPPort = 8080
	GRPCPort = 9000
)

// Paths of trafficgen as a caller.
const (
	// SendPath takes an Order, and answers with its Tally.
	SendPath = "/caller/send"
	// StartPath takes an Order, and repeats its requests until StopPath is called. That and TallyPath answer with the Tally.
	StartPath = "/caller/start"
	TallyPath = "/caller/tally"
	StopPath  = "/caller/stop"
)

// A Kind is a sort of request.
type Kind string

// The kinds, and the outcome of each when all goes well.
const (
	// Plain is a POST. Its outcome is the reply.
	Plain Kind = ""
	// Chat asks for a chat completion. Its outcome is what the model says.
	Chat Kind = "chat"
	// Stream reads a reply that never ends. Its outcome is Stream.
	Stream Kind = "stream"
	// GRPC makes a call that succeeds, one that fails, and one whose reply never ends. Its outcome is GRPC.
	GRPC Kind = "grpc"
)

// An Order has each of its callers send requests, one after another. None is ever tried twice.
type Order struct {
	Kind Kind
	// Address is a host and a port. Host, if set, is what requests name instead.
	Address, Host string
	// CA, if set, is the PEM of the authority to trust, and has requests use TLS.
	CA string
	// Path and Header are for Plain and Chat requests.
	Path   string
	Header map[string]string
	// Model is the one that a Chat request names.
	Model string
	// Callers and Each, the number of requests of one, are at least 1.
	Callers, Each int
	// Hold is how long a Stream is read, and Pause the time between a caller's requests.
	Hold, Pause time.Duration
	// Reconnect has every request open a connection of its own.
	Reconnect bool
}

// A Tally sums up requests.
type Tally struct {
	// Outcomes counts them. That of a failure has its status, Retry-After and body, or its error.
	Outcomes map[string]int
	Median   time.Duration
}
