package logger

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// maxIndexed is the longest text that a column's bounds may repeat. The library copies each bound
	// about ten times, so one payload of 30 MiB would take most of a gigabyte.
	maxIndexed = 1 << 20
	// A Parquet file ends in its metadata, the length of that, and the magic word.
	parquetMagic   = "PAR1"
	parquetTrailer = 4 + len(parquetMagic)
)

func toParquet(records []record) ([]byte, error) {
	rows, size, indexed := make([]row, len(records)), 0, true
	for i, record := range records {
		rows[i] = record.row()
		size, indexed = size+len(rows[i].Bytes), indexed && len(rows[i].Bytes) <= maxIndexed
	}
	options := []parquet.WriterOption{parquet.Compression(&parquet.Snappy)}
	if !indexed {
		options = append(options, parquet.SkipPageBounds("bytes"))
	}
	object := bytes.NewBuffer(make([]byte, 0, size+size/16))
	w := parquet.NewGenericWriter[row](object, options...)
	_, err := w.Write(rows)
	if err := cmp.Or(err, w.Close()); err != nil || indexed {
		return object.Bytes(), err
	}
	return withoutColumnIndex(object.Bytes(), w.File().Metadata())
}

// withoutColumnIndex rewrites a file's metadata. With SkipPageBounds the library still writes an
// index, whose empty bounds make a reader such as Spark skip rows that match.
func withoutColumnIndex(file []byte, metadata *format.FileMetaData) ([]byte, error) {
	for _, group := range metadata.RowGroups {
		for i := range group.Columns {
			group.Columns[i].ColumnIndexOffset, group.Columns[i].ColumnIndexLength = 0, 0
		}
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), metadata)
	if err != nil {
		return nil, err
	}
	end := len(file) - parquetTrailer
	file = append(file[:end-int(binary.LittleEndian.Uint32(file[end:]))], footer...)
	return append(binary.LittleEndian.AppendUint32(file, uint32(len(footer))), parquetMagic...), nil
}
