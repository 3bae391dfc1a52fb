package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// Text is a string that may be written as a bare number or boolean.
type Text string

// UnmarshalJSON accepts any scalar.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		return errors.New("not a scalar")
	case '"', 'n':
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}

// Accepts implements decode.Describer.
func (Text) Accepts() string { return "a string, a number, true or false" }

// Or returns t, or fallback if t is empty.
func (t Text) Or(fallback string) string { return cmp.Or(string(t), fallback) }

// Count returns t as a number, or nil if it is not a whole one from 0 up.
func (t Text) Count() *int32 {
	n, err := strconv.ParseUint(string(t), 10, 31)
	if err != nil {
		return nil
	}
	return new(int32(n))
}

// Switch is a boolean that may be written in quotes.
type Switch bool

// UnmarshalJSON accepts what strconv.ParseBool does. Null and "" keep the default.
func (s *Switch) UnmarshalJSON(data []byte) error {
	var text Text
	if err := text.UnmarshalJSON(data); err != nil || text == "" {
		return err
	}
	on, err := strconv.ParseBool(strings.ToLower(string(text)))
	*s = Switch(on)
	return err
}

// Accepts implements decode.Describer.
func (Switch) Accepts() string { return "true or false" }
