package s3

import (
	"context"
	"encoding/xml"
	"errors"

	"github.com/aws/smithy-go"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

// unwrapSDKError removes the layers of text that the SDK puts around our errors, and gives a kind to its own.
func unwrapSDKError(err error) error {
	if ours, ok := errors.AsType[*fault.Error](err); ok {
		return ours
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if unreadable, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return fault.New(fault.Invalid, "the store does not answer as S3 does; check the endpoint (%w)", unreadable.Err)
	}
	return fault.New(fault.Unknown, "%w", err)
}

type errorDocument struct {
	Code, Message, Region string
}

func parseError(r *remote.Refusal) (doc errorDocument) {
	_ = xml.Unmarshal(r.Body, &doc) // A HEAD or a proxy gives none.
	return doc
}

func explain(r *remote.Refusal) {
	doc := parseError(r)
	if doc.Code == "" {
		return
	}
	r.Detail = doc.Code + ": " + doc.Message
	switch doc.Code {
	case "NoSuchBucket":
		r.Reason, r.Detail = "no such bucket", ""
	case "NoSuchKey":
		r.Reason, r.Detail = "no such key", ""
	case "InvalidAccessKeyId":
		r.Reason, r.Detail = "access denied: the store does not know this AWS_ACCESS_KEY_ID", doc.Code
	case "SignatureDoesNotMatch":
		r.Reason, r.Detail = "access denied: AWS_SECRET_ACCESS_KEY is not the secret of this key ID", doc.Code
	case "ExpiredToken", "InvalidToken":
		r.Kind, r.Reason = fault.Denied, "access denied"
	case "InvalidObjectState":
		r.Kind, r.Reason = fault.Unknown, "the object is archived and must be restored first"
	case "RequestTimeout":
		r.Kind = fault.Unavailable
	}
}
