package command

import (
	"errors"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A span is a flag's duration, which may also be whole days.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return "0" // Help then shows no default.
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	text = strings.TrimSpace(text)
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 32); err == nil && strings.HasSuffix(text, "d") {
		text = strconv.FormatUint(days*24, 10) + "h"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("use a time such as 30m, 12h or 90d")
	}
	*s = span(d)
	return nil
}

// A lifetime is endless unless it is set. It cannot be set to 0, which could mean either never or at once.
type lifetime struct{ span }

func (l *lifetime) Set(text string) error {
	if err := l.span.Set(text); err != nil || time.Duration(l.span) >= time.Second {
		return err
	}
	return errors.New("use at least 1s, or leave the flag out")
}

func (l *lifetime) end(now time.Time) *metav1.Time {
	if l.span == 0 {
		return nil
	}
	return new(metav1.NewTime(now.Add(time.Duration(l.span))))
}

// An optionalCount tells 0 from a flag that was not given.
type optionalCount struct{ into **int64 }

func (optionalCount) Type() string   { return "number" }
func (optionalCount) String() string { return "" }

func (o optionalCount) Set(text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 {
		return errors.New("use a whole number, such as 100000; 0 allows nothing")
	}
	*o.into = &n
	return nil
}

// modelNames refuses an empty name, since a script's unset variable must not make a key for every model.
type modelNames []string

func (m *modelNames) Type() string   { return "names" }
func (m *modelNames) String() string { return strings.Join(*m, ",") }

func (m *modelNames) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("name a model, or leave the flag out to allow all")
		}
		*m = append(*m, name)
	}
	return nil
}
