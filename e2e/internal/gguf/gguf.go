// Package gguf makes a tiny Llama model in llama.cpp's file format.
package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

const (
	width     = 64
	alignment = 32

	// Types of metadata values.
	typeUint32, typeInt32, typeFloat32, typeString, typeArray uint32 = 4, 5, 6, 8, 9
	// Types of tokens.
	normal, unknown, control, oneByte int32 = 1, 2, 3, 6

	endOfText = 2
	// firstWord is the token after the three special ones and those for single bytes.
	firstWord = 3 + 256
)

// Reciting returns a model that answers any prompt with the given distinct words, and then stops.
// Its one layer is all zeros, so each token is chosen by the one before it.
func Reciting(words ...string) []byte {
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, oneByte)
	}
	for _, word := range words {
		tokens, kinds = append(tokens, "▁"+word), append(kinds, normal)
	}

	// Dimension n stands for "n words have been said".
	embedding, output := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for token := range tokens {
		embedding[token*width+max(0, token-firstWord+1)] = 1
	}
	for said := range words {
		output[(firstWord+said)*width+said] = 10
	}
	output[endOfText*width+len(words)] = 10

	var f file
	f.describe(tokens, kinds)
	f.tensor("token_embd.weight", embedding, width, len(tokens))
	f.tensor("output.weight", output, width, len(tokens))
	ones := make([]float32, width)
	for i := range ones {
		ones[i] = 1
	}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		f.tensor(name+".weight", ones, width)
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		f.tensor("blk.0."+name+".weight", make([]float32, width*width), width, width)
	}
	return f.bytes()
}

// StartingAt returns a LoRA adapter for a model of that many words, with which it begins at the word of the given index.
func StartingAt(index, words int) []byte {
	const rank = 8
	in, out := make([]float32, rank*width), make([]float32, (firstWord+words)*rank)
	in[0], out[(firstWord+index)*rank] = 1, 100

	var f file
	f.set("general.architecture", typeString, "llama")
	f.set("general.type", typeString, "adapter")
	f.set("adapter.type", typeString, "lora")
	f.set("adapter.lora.alpha", typeFloat32, float32(rank))
	f.tensor("output.weight.lora_a", in, width, rank)
	f.tensor("output.weight.lora_b", out, rank, firstWord+words)
	return f.bytes()
}

type file struct {
	metadata, index, data bytes.Buffer
	keys, tensors         uint64
}

// write encodes fixed-size values, and strings with their lengths.
func write(to *bytes.Buffer, values ...any) {
	for _, value := range values {
		if text, isText := value.(string); isText {
			write(to, uint64(len(text)), []byte(text))
		} else if err := binary.Write(to, binary.LittleEndian, value); err != nil {
			panic(err) // a value of no fixed size is a mistake in this file
		}
	}
}

func (f *file) set(key string, value ...any) {
	f.keys++
	write(&f.metadata, append([]any{key}, value...)...)
}

func (f *file) describe(tokens []string, kinds []int32) {
	f.set("general.architecture", typeString, "llama")
	f.set("llama.context_length", typeUint32, uint32(512))
	f.set("llama.embedding_length", typeUint32, uint32(width))
	f.set("llama.feed_forward_length", typeUint32, uint32(width))
	f.set("llama.block_count", typeUint32, uint32(1))
	f.set("llama.attention.head_count", typeUint32, uint32(1))
	f.set("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5))
	f.set("tokenizer.ggml.model", typeString, "llama")
	f.set("tokenizer.ggml.token_type", typeArray, typeInt32, uint64(len(kinds)), kinds)
	f.set("tokenizer.ggml.tokens", typeArray, typeString, uint64(len(tokens)))
	for _, token := range tokens {
		write(&f.metadata, token)
	}
}

func (f *file) tensor(name string, values []float32, dimensions ...int) {
	f.tensors++
	write(&f.index, name, uint32(len(dimensions)))
	for _, size := range dimensions {
		write(&f.index, uint64(size))
	}
	write(&f.index, uint32(0), uint64(f.data.Len())) // float32, and the offset; every size is a multiple of the alignment
	write(&f.data, values)
}

func (f *file) bytes() []byte {
	var out bytes.Buffer
	write(&out, []byte("GGUF"), uint32(3), f.tensors, f.keys, f.metadata.Bytes(), f.index.Bytes())
	write(&out, make([]byte, -out.Len()&(alignment-1)), f.data.Bytes())
	return out.Bytes()
}
