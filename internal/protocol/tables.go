package protocol

// Modes of a write to a table.
const (
	ModeCreate    = "create"
	ModeAppend    = "append"
	ModeOverwrite = "overwrite"
)

// TableFacts is what describe adds for a table.
type TableFacts struct {
	Rows int64 `json:"rows"`
	// Memory is "dax", "file" or "volatile".
	Memory   string `json:"memory"`
	Segments int    `json:"segments"`
	// Published is set for a read-only table of varlen arrays.
	Published bool `json:"published,omitempty"`
	// Indexes names the indexed columns.
	Indexes []string `json:"indexes,omitempty"`
}

// TablePut is the request of table.put.
type TablePut struct {
	Name string `json:"name"`
	Mode string `json:"mode,omitempty"`
	// Memory is empty, or "volatile" for a table that a restart removes.
	Memory string `json:"memory,omitempty"`
	// Cast rounds floats to the stream's schema, and adds the annotations of inline batches to it.
	Cast bool `json:"cast,omitzero"`
	// Adapt stores a stage in the table's types, if the input differs from them only in layout.
	Adapt bool `json:"adapt,omitzero"`
	Write
}

// TableCommit is the request of table.commit.
type TableCommit struct {
	Name   string   `json:"name"`
	Mode   string   `json:"mode"`
	Stages []string `json:"stages"`
	Guard
}

// TableTake is the request of table.take, and the start of table.scan's.
type TableTake struct {
	Dataset
	// Columns is nil for all, and empty for none.
	Columns []string `json:"columns,omitzero"`
	Lengths bool     `json:"lengths,omitempty"`
}

// RowRange is rows [Start, Stop). It is also the metadata of a scan's endpoint.
type RowRange struct {
	Start int64  `json:"start"`
	Stop  *int64 `json:"stop,omitempty"`
}

// TableScan is the request of table.scan.
type TableScan struct {
	TableTake
	RowRange
	Condition
	// Offset and Limit count the rows that match.
	Offset int64  `json:"offset,omitempty"`
	Limit  *int64 `json:"limit,omitempty"`
	// RowColumn, if set, names a last column of the rows' numbers.
	RowColumn string `json:"row_column,omitempty"`
	Splits    *int   `json:"splits,omitempty"`
}

// TableCount is the request of table.count.
type TableCount struct {
	Dataset
	Condition
}

// Counted answers table.count.
type Counted struct {
	Rows int64 `json:"rows"`
}

// TableMap is the request of table.map.
type TableMap struct {
	Dataset
	RowRange
	// Layers says that the client can read parts that have them.
	Layers bool `json:"layers,omitempty"`
}

// TableMapping answers table.map.
type TableMapping struct {
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Rows    int64  `json:"rows"`
	// Reason, if set, says why the rows cannot be mapped.
	Reason string       `json:"reason,omitempty"`
	Parts  []MappedPart `json:"parts"`
}

// MappedFile is a file that starts with an Arrow IPC stream.
type MappedFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// MappedLayer is one of the files of an edited part, all of which has been verified.
type MappedLayer struct {
	MappedFile
	// Role is "columns", "gaps" or "patch".
	Role string `json:"role"`
	// Columns has the position in the table of each of the file's columns, or -1.
	Columns []int `json:"columns,omitempty"`
}

// MappedPart is rows of a file.
type MappedPart struct {
	MappedFile
	// Layers, if there are any, make up the rows that Row counts.
	Layers []MappedLayer `json:"layers,omitempty"`
	// Row is the first of the rows, counted from the start of the file.
	Row  int64 `json:"row"`
	Rows int64 `json:"rows"`
	// Offset is the byte where the batch that holds Row starts, and Skip is the
	// rows before Row in it. Earlier messages are verified only in a table with
	// dictionaries, which has to be read from byte 0.
	Offset int64 `json:"offset"`
	Skip   int64 `json:"skip"`
}
