package archive

import (
	"bufio"
	"context"
	"io"
	"os"
)

const releaseStep = 16 << 20

// input reads an archive. In Consume mode it frees the disk blocks that it has already read.
type input struct {
	ctx  context.Context
	file *os.File
	size int64
	mode Mode

	// forwardOnly promises that reads move from the start towards the end.
	forwardOnly bool
	released    int64
}

func openInput(ctx context.Context, name string, mode Mode) (*input, error) {
	flag := os.O_RDONLY
	if mode == Consume {
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(name, flag, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && mode == Consume {
		// If this process is killed, the next must not find an archive with holes.
		err = os.Remove(name)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &input{ctx: ctx, file: file, size: info.Size(), mode: mode}, nil
}

func (in *input) ReadAt(p []byte, offset int64) (int, error) {
	if err := in.ctx.Err(); err != nil {
		return 0, err
	}
	// Stay a step behind: zip looks a little past the end of each member.
	if end := offset/releaseStep*releaseStep - releaseStep; in.mode == Consume && in.forwardOnly && end > in.released {
		punchHole(in.file, in.released, end-in.released)
		in.released = end
	}
	return in.file.ReadAt(p, offset)
}

func (in *input) stream() *bufio.Reader {
	in.forwardOnly = true
	return bufio.NewReaderSize(io.NewSectionReader(in, 0, in.size), bufferSize)
}
