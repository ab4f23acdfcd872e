package formats

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

var magics = map[string]Format{
	arrowMagic: ArrowFile, "\xff\xff\xff\xff": ArrowStream, parquetMagic: Parquet, npyMagic: NPY, megatronMagic: megatron,
}

const loadWithXarray = `load it from Python: flightd.connect().put_dataset(NAME, xarray.open_dataset(FILE)), or create_array(NAME, variable) for one variable`

// strangers are formats that are not read, by their first bytes.
var strangers = map[string]string{
	"PK\x03\x04":          "a zip archive, such as .xlsx or .npz; save the sheet as CSV, or unpack the archive",
	"CDF\x01":             "a NetCDF file; " + loadWithXarray,
	"CDF\x02":             "a NetCDF file; " + loadWithXarray,
	"CDF\x05":             "a NetCDF file; " + loadWithXarray,
	"\x89HDF\r\n\x1a\n":   "an HDF5 or NetCDF-4 file; " + loadWithXarray,
	"Obj\x01":             "an Avro file; convert it to Parquet",
	"SQLite format 3\x00": "an SQLite database; export the table as CSV or Parquet",
	"\xd0\xcf\x11\xe0":    "an old Excel workbook; save the sheet as CSV",
	"\xfd7zXZ\x00":        "compressed with xz; decompress it with unxz or xzcat",
}

// headBytes is enough of a file to identify it.
const headBytes = 16

// identify trusts first the user, then the file's first bytes, then its name.
func identify(head []byte, named Format, opts *ReadOptions) (Format, error) {
	var found Format
	for prefix, format := range magics {
		if bytes.HasPrefix(head, []byte(prefix)) {
			found = format
		}
	}
	for prefix, what := range strangers {
		if bytes.HasPrefix(head, []byte(prefix)) {
			return "", fault.Invalid.Errorf("this is %s", what)
		}
	}
	given := opts.Format
	want := given
	switch {
	case found != "" && (given == "" || given == ArrowFile || given == ArrowStream):
		return found, nil
	case given == "":
		want = named
	}
	if want == Parquet && bytes.HasPrefix(head, []byte("PARE")) {
		return "", fault.Invalid.Errorf("this Parquet file is encrypted; write it again without encryption")
	}
	if want != found && slices.Contains([]Format{ArrowFile, ArrowStream, Parquet, NPY}, want) {
		return "", fault.Invalid.Errorf("not in %s format: it starts with %.8q; name the right one with %s", want, head, opts.formatOption("format", "NAME"))
	}
	return want, nil
}

// checkNotJoined refuses Parquet or Arrow files that were joined as by cat.
// Both formats start with magic, and end with a footer, its length and magic.
// The last footer knows only the last file, whose data it says ends at end, so
// the files before that one are about as long as the bytes it leaves unexplained.
func checkNotJoined(content *io.SectionReader, magic string, end int64) error {
	const slack = 64 << 20 // for indexes and filters between the data and the footer
	var length [4]byte
	tail := content.Size() - int64(len(length)+len(magic))
	if _, err := content.ReadAt(length[:], tail); err != nil {
		return err
	}
	unexplained := tail - int64(binary.LittleEndian.Uint32(length[:])) - end
	if unexplained <= 0 || end < 0 {
		return nil
	}
	start := max(0, unexplained-slack)
	window := make([]byte, unexplained+int64(len(magic))-start)
	if _, err := content.ReadAt(window, start); err != nil {
		return err
	}
	if bytes.Contains(window, []byte(strings.Repeat(magic, 2))) {
		return fault.Invalid.Errorf("several files were joined into this one, which the format does not allow; name the files, or their folder, instead")
	}
	return nil
}
