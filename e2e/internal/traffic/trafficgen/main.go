// Command trafficgen answers with its name over HTTP, streams, and has gRPC's health service. It also
// sends requests to order, from inside the cluster. See package traffic.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

const (
	streamPath = "/stream"
	// inferenceService is the name under which the health service runs, since routes tell gRPC by it.
	inferenceService = "inference.GRPCInferenceService"
)

func main() {
	if fault := os.Getenv(traffic.FaultVariable); fault != "" {
		log.Fatal(fault)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", traffic.GRPCPort))
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	service := grpc_health_v1.Health_ServiceDesc
	service.ServiceName = inferenceService
	server.RegisterService(&service, health.NewServer())
	go func() { log.Fatal(server.Serve(listener)) }()

	mux := http.NewServeMux()
	mux.HandleFunc("/", answer)
	mux.HandleFunc(streamPath, stream)
	takeOrders(mux)
	if err := jsonhttp.ListenAndServe("", traffic.HTTPPort, mux); err != nil {
		log.Fatal(err)
	}
}

func answer(w http.ResponseWriter, _ *http.Request) {
	if delay, err := time.ParseDuration(os.Getenv(traffic.DelayVariable)); err == nil {
		time.Sleep(delay)
	}
	if status, err := strconv.Atoi(os.Getenv(traffic.StatusVariable)); err == nil {
		log.Print("answering with ", status)
		w.WriteHeader(status)
	}
	fmt.Fprint(w, os.Getenv(traffic.NameVariable))
}

func stream(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil {
		fmt.Fprint(w, ".")
		w.(http.Flusher).Flush()
		time.Sleep(100 * time.Millisecond)
	}
}
