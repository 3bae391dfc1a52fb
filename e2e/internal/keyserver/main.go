// Keyserver stands in for a pod's Confidential Data Hub. Its arguments are the name of one
// resource, as REPOSITORY/TYPE/TAG, and that resource's key in hexadecimal.
package main

import (
	"encoding/hex"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: keyserver RESOURCE KEY")
	}
	key, err := hex.DecodeString(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /cdh/resource/"+os.Args[1], func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(key) // Only a caller who left can make it fail.
	})
	// Like the real hub, it answers only its own pod.
	server := &http.Server{Addr: "127.0.0.1:8006", ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
