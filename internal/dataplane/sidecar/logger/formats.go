package logger

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"net/url"
	"strconv"
	"time"
)

// A record is an event as KServe stores it. Its readers expect the URLs as objects.
type record struct {
	URL              *url.URL            `json:"url,omitempty"`
	Bytes            []byte              `json:"bytes,omitempty"`
	ContentType      string              `json:"contentType,omitempty"`
	ReqType          string              `json:"reqType,omitempty"`
	ID               string              `json:"id,omitempty"`
	SourceURI        *url.URL            `json:"sourceUri,omitempty"`
	InferenceService string              `json:"inferenceService,omitempty"`
	Namespace        string              `json:"namespace,omitempty"`
	Component        string              `json:"component,omitempty"`
	Endpoint         string              `json:"endpoint,omitempty"`
	Metadata         map[string][]string `json:"metadata,omitempty"`
	Annotations      map[string]string   `json:"annotations,omitempty"`
	CertName         string              `json:"certName,omitempty"`
	TLSSkipVerify    bool                `json:"tlsSkipVerify,omitempty"`
	OccurrenceTime   time.Time           `json:"occurrenceTime"`
}

// A row is a record in a table.
type row struct {
	URL              string `parquet:"url"`
	Bytes            string `parquet:"bytes"`
	ContentType      string `parquet:"contentType"`
	ReqType          string `parquet:"reqType"`
	ID               string `parquet:"id"`
	SourceURI        string `parquet:"sourceUri"`
	InferenceService string `parquet:"inferenceService"`
	Namespace        string `parquet:"namespace"`
	Component        string `parquet:"component"`
	Endpoint         string `parquet:"endpoint"`
	Metadata         string `parquet:"metadata"`
	Annotations      string `parquet:"annotations"`
	CertName         string `parquet:"certName"`
	TLSSkipVerify    bool   `parquet:"tlsSkipVerify"`
}

func (r record) row() row {
	return row{
		r.URL.String(), base64.StdEncoding.EncodeToString(r.Bytes), r.ContentType, r.ReqType, r.ID, r.SourceURI.String(), r.InferenceService,
		r.Namespace, r.Component, r.Endpoint, jsonObject(r.Metadata), jsonObject(r.Annotations), r.CertName, r.TLSSkipVerify,
	}
}

// formats are named after their extensions.
var formats = map[string]func([]record) ([]byte, error){"json": toJSON, "csv": toCSV, "parquet": toParquet}

func toJSON(records []record) ([]byte, error) {
	if len(records) == 1 {
		return json.Marshal(records[0])
	}
	return json.Marshal(records)
}

func toCSV(records []record) ([]byte, error) {
	lines := [][]string{{
		"url", "bytes", "contentType", "reqType", "id", "sourceUri", "inferenceService",
		"namespace", "component", "endpoint", "metadata", "annotations", "certName", "tlsSkipVerify",
	}}
	for _, record := range records {
		r := record.row()
		lines = append(lines, []string{
			r.URL, r.Bytes, r.ContentType, r.ReqType, r.ID, r.SourceURI, r.InferenceService,
			r.Namespace, r.Component, r.Endpoint, r.Metadata, r.Annotations, r.CertName, strconv.FormatBool(r.TLSSkipVerify),
		})
	}
	var object bytes.Buffer
	err := csv.NewWriter(&object).WriteAll(lines)
	return object.Bytes(), err
}
