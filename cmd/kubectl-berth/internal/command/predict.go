package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/predict"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

type predictOptions struct {
	data, file, prompt, tensor string
	protocol, model, path, pod string
	headers                    []string
	timeout                    time.Duration
}

func (s *session) predict() *cobra.Command {
	var o predictOptions
	cmd := &cobra.Command{
		Use:   "predict [KIND/]NAME (-d JSON | -f FILE | --prompt TEXT)",
		Short: "Send a request to a model through a port-forward",
		Long: "Sends one request to a ready pod, in the model's own protocol, and prints the reply.\n" +
			"The JSON is a whole request, or an array of rows. It exits with 1 if the model answers with an error.",
		Example:           "  kubectl berth predict iris -d '[[6.8, 2.8, 4.8, 1.4]]'\n  kubectl berth predict qwen --prompt 'Name three rivers.'",
		Args:              oneName,
		ValidArgsFunction: s.completeNames(predict.Kinds...),
		RunE: func(cmd *cobra.Command, args []string) error {
			return within(cmd.Context(), o.timeout, func(ctx context.Context) error { return s.ask(ctx, args, o) })
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.data, "data", "d", "", "The request, as JSON, or @FILE")
	flags.StringVarP(&o.file, "filename", "f", "", "A file with the request, or - for standard input")
	flags.StringVarP(&o.prompt, "prompt", "p", "", "A chat message, whose answer is streamed")
	flags.StringVar(&o.protocol, "protocol", "", "v1, v2 or openai, in place of the service's own")
	flags.StringVar(&o.model, "model", "", "The model's name in the request, in place of the service's")
	flags.StringVar(&o.path, "path", "", "The path to send to, in place of the protocol's")
	flags.StringVar(&o.tensor, "input-name", "input-0", "The name of the v2 tensor that rows become")
	flags.StringVar(&o.pod, "pod", "", "The pod to ask, such as a canary's. The default is the stable revision's oldest")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "A header, as 'Name: value'")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "Give up after this long. 0 means never")
	cmd.MarkFlagsOneRequired("data", "filename", "prompt")
	cmd.MarkFlagsMutuallyExclusive("data", "filename", "prompt")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("protocol", cobra.FixedCompletions(predict.Protocols, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (s *session) input(o predictOptions) (in predict.Input, err error) {
	in = predict.Input{Data: []byte(o.data), Prompt: o.prompt, Tensor: o.tensor, Header: http.Header{}}
	if o.protocol != "" && !slices.Contains(predict.Protocols, o.protocol) {
		return in, fmt.Errorf("--protocol: %q is not one of %s", o.protocol, strings.Join(predict.Protocols, ", "))
	}
	for _, header := range o.headers {
		name, value, found := strings.Cut(header, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return in, errors.New("--header: write 'Name: value', on one line")
		}
		in.Header.Add(name, value)
	}
	if o.data == "@" {
		return in, errors.New("-d @ names no file; write -d @FILE, or -d @- for standard input")
	}
	if file, asInCurl := strings.CutPrefix(o.data, "@"); asInCurl || o.file != "" {
		in.Data, err = document.ReadText(cmp.Or(o.file, file), s.in)
	}
	return in, cmp.Or(err, in.Check())
}

func (s *session) ask(ctx context.Context, args []string, o predictOptions) error {
	o.protocol = strings.ToLower(strings.TrimSpace(o.protocol))
	in, err := s.input(o)
	if err != nil {
		return err
	}
	c, obj, err := s.find(ctx, writes, args, predict.Kinds...) // A port-forward may be a POST.
	if err != nil {
		return err
	}
	target, err := predict.Locate(ctx, c, obj, o.pod, cmp.Or(predict.Protocol(o.protocol), in.Protocol()))
	if err != nil {
		return err
	}
	target.Model, target.Path = cmp.Or(o.model, target.Model), cmp.Or(o.path, target.Path)
	req, err := target.Request(ctx, in)
	if err != nil {
		return err
	}
	p := replyPrinter{session: s}
	defer p.endLine()
	return target.Send(req, p.whole, p.event)
}

// A replyPrinter prints a reply as the server sent it, and a stream as text, unless -o says otherwise.
type replyPrinter struct {
	*session
	midLine bool
}

func (p *replyPrinter) text(text string) {
	if p.out.Data(text); text != "" {
		p.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (p *replyPrinter) endLine() {
	if p.midLine {
		p.out.Data("\n")
	}
}

func (p *replyPrinter) whole(body []byte) {
	if !json.Valid(body) {
		p.out.Data(string(body))
		return
	}
	p.show(json.RawMessage(body), func(terminal.Writer) { p.text(string(bytes.TrimSpace(body))) })
}

func (p *replyPrinter) event(data string) {
	if p.format == "" {
		p.text(predict.Text(data))
		return
	}
	if p.format == asYAML {
		p.out.Join("---")
	}
	p.whole([]byte(data))
}
