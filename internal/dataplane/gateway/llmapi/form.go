package llmapi

import (
	"bytes"
	"cmp"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"

	"github.com/tidwall/gjson"
)

// A form is a multipart body without its model.
type form struct {
	boundary string
	parts    []part
}

type part struct {
	name, fileName, contentType string
	data                        []byte
}

func (r *Request) readForm(contentType string, body []byte) *Error {
	_, parameters, _ := mime.ParseMediaType(contentType)
	r.form = &form{boundary: parameters["boundary"]}
	if multipart.NewWriter(nil).SetBoundary(r.form.boundary) != nil {
		return Invalid("", "the body must be multipart/form-data, with a file and a model")
	}
	reader := multipart.NewReader(bytes.NewReader(body), r.form.boundary)
	for range maxMembers {
		next, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A body that is cut short gives an error that wraps this one.
			return nil
		}
		var data []byte
		if err == nil {
			data, err = io.ReadAll(next)
		}
		if err != nil {
			return Invalid("", "the form cannot be read: %v", err)
		}
		if fault := r.readPart(part{next.FormName(), next.FileName(), next.Header.Get("Content-Type"), data}); fault != nil {
			return fault
		}
	}
	return Invalid("", "the form may have at most %d fields", maxMembers)
}

func (r *Request) readPart(p part) *Error {
	// Another parser may find a boundary where this one has not, and with it a second model.
	if bytes.Contains(p.data, []byte("--"+r.form.boundary)) {
		return Invalid(p.name, "a field of the form contains its boundary")
	}
	if strings.EqualFold(p.name, "model") {
		r.Model = string(p.data)
		return nil
	}
	r.form.parts = append(r.form.parts, p)
	return checkField(p.name, gjson.Result{})
}

// body writes each part's header anew, so that the engine reads the names that were checked.
func (f *form) body(model string) []byte {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary(f.boundary) // It was checked, and a buffer takes every write.
	_ = w.WriteField("model", model)
	for _, p := range f.parts {
		header := textproto.MIMEHeader{"Content-Disposition": {mime.FormatMediaType("form-data", map[string]string{"name": p.name})}}
		if p.fileName != "" {
			header.Set("Content-Disposition", multipart.FileContentDisposition(p.name, p.fileName))
			header.Set("Content-Type", cmp.Or(p.contentType, "application/octet-stream"))
		}
		to, _ := w.CreatePart(header)
		_, _ = to.Write(p.data)
	}
	_ = w.Close()
	return body.Bytes()
}
