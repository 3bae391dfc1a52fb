package batcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// maxFields keeps a body of tiny fields from costing many times its size.
const maxFields = 1024

// A body is a request's JSON. Its parts share the text that arrived, so a row costs no memory of its own.
type body struct {
	// instances is the text of the rows, without the brackets around them.
	instances string
	rows      int
	// fields is everything else, in the order of the names.
	fields []field
}

type field struct{ name, value string }

func parseBody(ctx context.Context, hold *httpbody.Hold, data []byte) (b body, err error) {
	valid, err := hold.ValidJSON(ctx, data)
	if err != nil {
		return body{}, err
	}
	if !valid || !httpbody.ParseJSON(data).IsObject() {
		return body{}, errors.New("the body is not a JSON object")
	}
	var instances gjson.Result
	for name, value := range httpbody.ParseJSON(data).ForEach {
		if name.Str == "instances" {
			instances = value
		} else if b.fields = append(b.fields, field{name.Raw, value.Raw}); len(b.fields) > maxFields {
			return body{}, fmt.Errorf(`the body has more than %d fields beside "instances"`, maxFields)
		}
	}
	if b.rows = countRows(instances); b.rows == 0 {
		return body{}, errors.New(`the body needs "instances", an array that is not empty`)
	}
	b.instances = instances.Raw[1 : len(instances.Raw)-1]
	slices.SortStableFunc(b.fields, func(x, y field) int { return strings.Compare(x.name, y.name) })
	return b, nil
}

func countRows(array gjson.Result) (rows int) {
	if array.IsArray() {
		for range array.ForEach {
			rows++
		}
	}
	return rows
}

// fingerprint is the same for bodies whose fields differ only in order and white space.
func (b body) fingerprint(ctx context.Context, hold *httpbody.Hold) (sum [sha256.Size]byte, err error) {
	h := sha256.New()
	for _, f := range b.fields {
		copies := 3 * int64(len(f.value))
		if err := hold.Take(ctx, copies); err != nil {
			return sum, err
		}
		fmt.Fprint(h, f.name, ":")
		_, _ = io.WriteString(h, gjson.Get(f.value, "@ugly").Raw) // A hash never fails.
		fmt.Fprint(h, ",")
		hold.Return(copies)
	}
	return [sha256.Size]byte(h.Sum(nil)), nil
}

// join returns the pieces of one request for all the bodies. It keeps their text, so no number is rounded.
func join(bodies []body) []string {
	pieces := []string{`{"instances":[`}
	for _, b := range bodies {
		pieces = append(pieces, b.instances, ",")
	}
	pieces[len(pieces)-1] = "]"
	for _, f := range bodies[0].fields {
		pieces = append(pieces, ",", f.name, ":", f.value)
	}
	return append(pieces, "}")
}

// splitReply returns the text of each body's predictions, without brackets. The reply must be valid JSON.
func splitReply(reply []byte, bodies []body) (parts []string, err error) {
	var predictions gjson.Result
	for name, value := range httpbody.ParseJSON(reply).ForEach {
		if name.Str == "predictions" {
			predictions = value
		}
	}
	if !predictions.IsArray() {
		return nil, errNoPredictions
	}
	text := predictions.Raw
	var given, wanted, start, left int
	for _, row := range gjson.Parse(text).ForEach {
		if given++; len(parts) == len(bodies) {
			continue
		}
		if left == 0 {
			start, left = row.Index, bodies[len(parts)].rows
		}
		if left--; left == 0 {
			parts = append(parts, text[start:row.Index+len(row.Raw)])
		}
	}
	for _, b := range bodies {
		wanted += b.rows
	}
	if given != wanted {
		return nil, fmt.Errorf("the model server gave %d predictions for %d instances", given, wanted)
	}
	return parts, nil
}

var errNoPredictions = errors.New(`the model server's reply is not a JSON object with an array of "predictions"`)
