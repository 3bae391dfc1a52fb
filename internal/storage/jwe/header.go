package jwe

import (
	"cmp"
	"encoding/json"
)

// header has the parameters that decryption needs.
type header struct {
	Alg  string   `json:"alg"`
	Enc  string   `json:"enc"`
	Zip  string   `json:"zip"`
	Crit []string `json:"crit"`
	// IV and Tag belong to a key that is wrapped with GCM.
	IV  string `json:"iv"`
	Tag string `json:"tag"`
}

// read takes the parameters of two JSON objects, of which either may be absent. The tag covers only the
// second, which therefore wins.
func (h *header) read(unprotected, protected []byte) error {
	if len(unprotected) > 0 && json.Unmarshal(unprotected, h) != nil {
		return malformed("an unprotected header is not a JOSE header")
	}
	if h.Zip != "" || h.Crit != nil {
		return refuse(`it has "zip" or "crit" outside its protected header, where anyone could have put it; encrypt it again`)
	}
	if len(protected) > 0 && json.Unmarshal(protected, h) != nil {
		return malformed("its protected header is not a JOSE header")
	}
	if len(h.Crit) > 0 {
		return refuse("it needs the extension %.40q; encrypt it without that", h.Crit[0])
	}
	if h.Zip != "" && h.Zip != "DEF" {
		return refuse("it is compressed with %.40q; encrypt it with DEF or without compression", h.Zip)
	}
	return nil
}

// over fills the gaps in h from one recipient's own header.
func (h header) over(own header) header {
	h.Alg, h.Enc = cmp.Or(h.Alg, own.Alg), cmp.Or(h.Enc, own.Enc)
	h.IV, h.Tag = cmp.Or(h.IV, own.IV), cmp.Or(h.Tag, own.Tag)
	return h
}
