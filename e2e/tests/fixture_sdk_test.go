//go:build e2e

package tests

import (
	"context"
	"errors"
	"fmt"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
)

// Every call asks the same, and for two tokens. llama.cpp embeds no more than a batch, so the prompt is short.
const sdkPrompt, sdkTokens = "Who?", 2

// An sdkReply is what a model said, and the tokens that its engine told the caller of.
type sdkReply struct {
	text          string
	input, output int64
}

// sdkCalls are all the kinds of request that llama.cpp serves, through the vendors' own clients.
var sdkCalls = map[string]func(*gatewayCaller, context.Context, string) (sdkReply, error){
	"chat": (*gatewayCaller).chat,
	"chat stream": func(c *gatewayCaller, ctx context.Context, model string) (sdkReply, error) {
		return c.streamChat(ctx, model, true)
	},
	withoutUsage: func(c *gatewayCaller, ctx context.Context, model string) (sdkReply, error) {
		return c.streamChat(ctx, model, false)
	},
	"completion": (*gatewayCaller).complete, "completion stream": (*gatewayCaller).streamCompletion,
	"response": (*gatewayCaller).respond, "response stream": (*gatewayCaller).streamResponse,
	"message": (*gatewayCaller).message, "message stream": (*gatewayCaller).streamMessage,
	embedding: (*gatewayCaller).embed,
}

// The calls that differ: the first learns of no tokens, and the second generates none.
const withoutUsage, embedding = "chat stream without usage", "embedding"

func chatParams(model string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(sdkPrompt)}, MaxTokens: openai.Int(sdkTokens), Temperature: openai.Float(0),
	}
}

func (c *gatewayCaller) chat(ctx context.Context, model string) (sdkReply, error) {
	r, err := c.openai.Chat.Completions.New(ctx, chatParams(model))
	if err != nil {
		return sdkReply{}, err
	}
	return sdkReply{r.Choices[0].Message.Content, r.Usage.PromptTokens, r.Usage.CompletionTokens}, nil
}

func (c *gatewayCaller) streamChat(ctx context.Context, model string, usage bool) (reply sdkReply, _ error) {
	params := chatParams(model)
	if usage {
		params.StreamOptions.IncludeUsage = openai.Bool(true)
	}
	stream := c.openai.Chat.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		switch chunk := stream.Current(); {
		case len(chunk.Choices) > 0:
			reply.text += chunk.Choices[0].Delta.Content
		case usage:
			reply.input, reply.output = chunk.Usage.PromptTokens, chunk.Usage.CompletionTokens
		default:
			return reply, fmt.Errorf("the caller did not ask for the chunk %s", chunk.RawJSON())
		}
	}
	return reply, stream.Err()
}

func completionParams(model string) openai.CompletionNewParams {
	return openai.CompletionNewParams{
		Model: openai.CompletionNewParamsModel(model), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(sdkPrompt)}, MaxTokens: openai.Int(sdkTokens),
	}
}

func (c *gatewayCaller) complete(ctx context.Context, model string) (sdkReply, error) {
	r, err := c.openai.Completions.New(ctx, completionParams(model))
	if err != nil {
		return sdkReply{}, err
	}
	return sdkReply{r.Choices[0].Text, r.Usage.PromptTokens, r.Usage.CompletionTokens}, nil
}

func (c *gatewayCaller) streamCompletion(ctx context.Context, model string) (reply sdkReply, _ error) {
	params := completionParams(model)
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := c.openai.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		chunk := stream.Current()
		for _, choice := range chunk.Choices {
			reply.text += choice.Text
		}
		reply.input, reply.output = chunk.Usage.PromptTokens, chunk.Usage.CompletionTokens
	}
	return reply, stream.Err()
}

func responseParams(model string) responses.ResponseNewParams {
	return responses.ResponseNewParams{
		Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(sdkPrompt)}, MaxOutputTokens: openai.Int(sdkTokens),
	}
}

func (c *gatewayCaller) respond(ctx context.Context, model string) (sdkReply, error) {
	r, err := c.openai.Responses.New(ctx, responseParams(model))
	if err != nil {
		return sdkReply{}, err
	}
	return sdkReply{r.OutputText(), r.Usage.InputTokens, r.Usage.OutputTokens}, nil
}

func (c *gatewayCaller) streamResponse(ctx context.Context, model string) (reply sdkReply, _ error) {
	stream := c.openai.Responses.NewStreaming(ctx, responseParams(model))
	defer stream.Close()
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.output_text.delta":
			reply.text += event.AsResponseOutputTextDelta().Delta
		case "response.completed":
			usage := event.AsResponseCompleted().Response.Usage
			reply.input, reply.output = usage.InputTokens, usage.OutputTokens
		}
	}
	return reply, stream.Err()
}

func (c *gatewayCaller) embed(ctx context.Context, model string) (sdkReply, error) {
	r, err := c.openai.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: model, Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String(sdkPrompt)}})
	if err != nil {
		return sdkReply{}, err
	} else if len(r.Data) != 1 || len(r.Data[0].Embedding) == 0 {
		return sdkReply{}, errors.New("there is no embedding in " + r.RawJSON())
	}
	return sdkReply{input: r.Usage.PromptTokens}, nil
}

func messageParams(model string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{Model: model, MaxTokens: sdkTokens, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(sdkPrompt))}}
}

func replyOf(m *anthropic.Message) sdkReply {
	reply := sdkReply{input: m.Usage.InputTokens + m.Usage.CacheReadInputTokens + m.Usage.CacheCreationInputTokens, output: m.Usage.OutputTokens}
	for _, block := range m.Content {
		reply.text += block.Text
	}
	return reply
}

func (c *gatewayCaller) message(ctx context.Context, model string) (sdkReply, error) {
	m, err := c.anthropic.Messages.New(ctx, messageParams(model))
	if err != nil {
		return sdkReply{}, err
	}
	return replyOf(m), nil
}

func (c *gatewayCaller) streamMessage(ctx context.Context, model string) (sdkReply, error) {
	var m anthropic.Message
	stream := c.anthropic.Messages.NewStreaming(ctx, messageParams(model))
	defer stream.Close()
	for stream.Next() {
		if err := m.Accumulate(stream.Current()); err != nil {
			return sdkReply{}, err
		}
	}
	return replyOf(&m), stream.Err()
}
